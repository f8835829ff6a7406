// Attention on the fused path's kernel, and the two operators that the converter fuses for it. They
// read their operands at any strides, which spares the transposes.
#include <algorithm>
#include <cmath>

#include "engine/base/thread_pool.h"
#include "engine/generic/ops/attention.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/gpu/offload.h"
#include "engine/kernels/partial_attention.h"
#include "engine/package/description.h"

namespace hearth {
namespace {

// Queries that go through a span together, while it is in the L2 cache.
constexpr int kBlockQueries = 10 * kTileQueries;

// The keys of one span that a row of the bias leaves visible.
struct VisibleKeys {
  int begin = 0, end = 0;
  bool is_biased = false;
};

// Beside any ordinary score, a key whose bias is below `least` gets a weight of exactly zero.
VisibleKeys FindVisible(std::span<const float> bias, float least) {
  VisibleKeys keys{0, static_cast<int>(bias.size())};
  while (keys.begin < keys.end && bias[keys.begin] < least) ++keys.begin;
  while (keys.begin < keys.end && bias[keys.end - 1] < least) --keys.end;
  keys.is_biased = std::any_of(bias.begin() + keys.begin, bias.begin() + keys.end,
                               [](float value) { return value != 0; });
  return keys;
}

// Writes an entry for each span. Masks hide with the lowest float as well as with minus infinity,
// but a query for which every key has the lowest float attends to them all.
void FindVisible(std::span<const float> bias, VisibleKeys* spans) {
  for (const float least : {-1e30f, std::numeric_limits<float>::lowest()}) {
    bool sees_any = false;
    for (size_t start = 0; start < bias.size(); start += kSpanTokens) {
      const size_t count = std::min<size_t>(kSpanTokens, bias.size() - start);
      const VisibleKeys keys = spans[start / kSpanTokens] =
          FindVisible(bias.subspan(start, count), least);
      sees_any |= keys.begin < keys.end;
    }
    if (sees_any) return;
  }
}

// Heads are numbered through the whole batch.
int64_t OffsetOfRow(const Strides& strides, int64_t heads, int64_t head, int64_t position) {
  return head / heads * strides[0] + head % heads * strides[1] + position * strides[2];
}

// `spare` holds the result if the elements are not consecutive.
const float* RowOf(const HeadsView& view, int64_t head, int64_t position, float* spare) {
  const float* first =
      view.tensor.data<float>() + OffsetOfRow(view.strides, view.shape[1], head, position);
  if (view.strides[3] == 1) return first;
  for (int64_t at = 0; at < view.shape[3]; ++at) spare[at] = first[at * view.strides[3]];
  return spare;
}

struct Heads {
  const KernelSet& kernels;
  const TiledAttention& operands;
  const HeadsView& out;
  SlabLayout layout;
  int queries, keys;
  std::byte* slabs = nullptr;
  Strides bias_rows;                     // The strides that lead to a query's row of the bias.
  const VisibleKeys* visible = nullptr;  // [row of the bias][span]

  int pages() const { return CeilDiv(keys, kPageTokens); }
  int spans() const { return CeilDiv(keys, kSpanTokens); }
  std::byte* Slab(int64_t head, int page) const {
    return slabs + (head * pages() + page) * layout.bytes();
  }
  size_t ScratchBytes() const {
    return size_t{4} * kBlockQueries *
           Partials::QueryBytes(std::max(layout.head_size, layout.value_size));
  }

  void StorePage(int64_t head, int page) const {
    const int first = page * kPageTokens, count = std::min(kPageTokens, keys - first);
    if (count < kPageTokens) std::fill_n(Slab(head, page), layout.bytes(), std::byte{});
    float key[kMaxHeadSize], value[kMaxHeadSize];
    for (int slot = 0; slot < count; ++slot) {
      kernels.StoreKv(layout, RowOf(operands.k, head, first + slot, key),
                      RowOf(operands.v, head, first + slot, value), slot, Slab(head, page));
    }
  }

  // Sets which keys of the span that begins at `start` the query sees, and their biases.
  void Mask(int64_t head, int position, int start, AttentionTile::Query& query) const {
    query.end = std::min(kSpanTokens, keys - start);
    if (visible == nullptr) return;
    const int64_t row = OffsetOfRow(bias_rows, out.shape[1], head, position);
    const VisibleKeys& seen = visible[row * spans() + start / kSpanTokens];
    query.begin = seen.begin;
    query.end = seen.end;
    if (seen.is_biased) query.mask = operands.bias.data<float>() + row * keys + start;
  }

  void AttendBlock(int64_t head, int first, int count, std::byte* scratch) const {
    const Partials result{scratch, layout.value_size};
    const Partials later{scratch + ScratchBytes() / 4, layout.value_size};
    const Partials gathered{scratch + 2 * ScratchBytes() / 4, layout.head_size};
    const auto kept = [&](int query) {
      return reinterpret_cast<float*>(scratch + 3 * ScratchBytes() / 4 +
                                      query * Partials::QueryBytes(layout.head_size));
    };
    const float* rows[kBlockQueries];
    for (int query = 0; query < count; ++query) {
      rows[query] = RowOf(operands.q, head, first + query, gathered.Output(query));
      *kept(query) = -1;
    }
    for (int start = 0; start < keys; start += kSpanTokens) {
      const Partials& part = start == 0 ? result : later;
      AttentionTile tile{.layout = layout, .scale = operands.scale};
      for (int page = 0; page < kSpanPages && start + page * kPageTokens < keys; ++page) {
        tile.slabs[page] = Slab(head, start / kPageTokens + page);
      }
      for (int query = 0; query < count; ++query) {
        AttentionTile::Query& next =
            tile.queries[tile.count] = {rows[query], 0, 0, part.Output(query), &part.Totals(query)};
        next.kept = kept(query);
        Mask(head, first + query, start, next);
        part.Totals(query) = {};
        if (next.begin < next.end) ++tile.count;
        if (tile.count == 0 || (tile.count < kTileQueries && query + 1 < count)) continue;
        kernels.Attend(tile);
        tile.count = 0;
      }
      if (start > 0) result.Fold(later, count);
    }
    for (int query = 0; query < count; ++query) {
      float* row =
          out.tensor.data<float>() + OffsetOfRow(out.strides, out.shape[1], head, first + query);
      if (result.Totals(query).sum > 0) {
        result.Finish(query, nullptr, row);
      } else {
        std::fill_n(row, layout.value_size, operands.zeros_blind_rows ? 0 : NAN);
      }
    }
  }
};

// One entry of the batch at a time.
Status AttendOnGpu(gpu::ModelContext& gpu, const TiledAttention& operands, const HeadsView& out) {
  const int64_t heads = out.shape[1], value_size = out.shape[3];
  for (int64_t first_head = 0; first_head < out.shape[0] * heads; first_head += heads) {
    const auto reader = [&](const HeadsView& view) {
      return [&](int position, float* row) {
        float spare[kMaxHeadSize];
        for (int64_t head = first_head; head < first_head + heads; ++head)
          row = std::copy_n(RowOf(view, head, position, spare), view.shape[3], row);
      };
    };
    const auto write = [&](int position, const float* row) {
      for (int64_t head = first_head; head < first_head + heads; ++head, row += value_size) {
        std::copy_n(row, value_size,
                    out.tensor.data<float>() + OffsetOfRow(out.strides, heads, head, position));
      }
    };
    const auto& [q, k, v] = std::tie(operands.q, operands.k, operands.v);
    HEARTH_TRY(gpu::OffloadAttention(
        gpu, {static_cast<int>(heads), static_cast<int>(q.shape[3]), static_cast<int>(value_size),
              static_cast<int>(q.shape[2]), static_cast<int>(k.shape[2]), operands.scale,
              operands.may_round, reader(q), reader(k), reader(v), write}));
  }
  return {};
}

// With leading axes of size one up to a rank of four.
HeadsView Permuted(const Tensor& x, const std::vector<int>& order) {
  const size_t missing = 4 - std::min<size_t>(order.size(), 4);
  HeadsView view{x, Shape(missing, 1), Strides(missing, 0)};
  const Strides strides = StridesOf(x.shape());
  for (const int axis : order) {
    view.shape.push_back(x.dim(axis));
    view.strides.push_back(strides[axis]);
  }
  return view;
}

// ---- hearth.Attend: without a mask, in a graph whose shapes are fixed

// `sizes` are the heads, the queries, the keys and the size of a head.
Status CheckOperands(const OpCall& call, std::span<const int64_t> sizes,
                     std::span<const int64_t> strides) {
  const auto bounded = [](int64_t number) { return number >= 0 && number <= kMaxDimension; };
  HEARTH_REQUIRE(sizes.size() == 4 && strides.size() == 9 && std::ranges::all_of(sizes, bounded) &&
                     std::ranges::all_of(strides, bounded) && std::ranges::min(sizes) > 0 &&
                     sizes[0] <= kMaxHeads && sizes[3] <= kMaxHeadSize,
                 "its sizes or strides are out of range");
  for (size_t input = 0; input < 3; ++input) {
    const int64_t last = (sizes[0] - 1) * strides[3 * input] +
                         (sizes[input == 0 ? 1 : 2] - 1) * strides[3 * input + 1] +
                         (sizes[3] - 1) * strides[3 * input + 2];
    HEARTH_REQUIRE(
        HeldAs(call.in(input).type()) == ElementType::kFloat32 && last < call.in(input).size(),
        "its input {}, {}, does not fit its sizes", input, Describe(call.in(input)));
  }
  return {};
}

Status Attend(OpCall& call) {
  const auto sizes = call.node().Ints("sizes"), strides = call.node().Ints("strides");
  const auto shape = call.node().Ints("shape");
  HEARTH_TRY(CheckOperands(call, sizes, strides));
  HEARTH_ASSIGN(const Tensor y, call.New(call.in(0).type(), {shape.begin(), shape.end()}));
  HEARTH_REQUIRE(y.size() == sizes[0] * sizes[1] * sizes[3], "its shape does not fit its sizes");
  if (y.data() == nullptr) return call.Give(y);

  const auto operand = [&](size_t input) {
    const auto own = strides.subspan(3 * input, 3);
    return HeadsView{call.in(input),
                     {1, sizes[0], sizes[input == 0 ? 1 : 2], sizes[3]},
                     {0, own[0], own[1], own[2]}};
  };
  const TiledAttention attention{.q = operand(0),
                                 .k = operand(1),
                                 .v = operand(2),
                                 .scale = call.node().Float("scale", 1),
                                 .may_round = call.node().Int("may_round", 0) != 0};
  const Tensor joined = y.WithShape({1, sizes[1], sizes[0], sizes[3]});
  HEARTH_TRY(attention.Run(call, call.node().Int("joins_heads", 0) != 0
                                     ? Permuted(joined, {0, 2, 1, 3})
                                     : HeadsView::Of(y.WithShape(attention.q.shape))));
  return call.Give(y);
}

// ---- hearth.Attention: two products around a softmax, of any shapes

// The permutation of a Transpose that was fused. An empty one leaves the axes as they are.
Result<std::vector<int>> OrderOf(const OpCall& call, std::string_view attribute, int rank) {
  HEARTH_ASSIGN(std::vector<int> order, CheckAxes(call.node().Ints(attribute), rank));
  HEARTH_REQUIRE(order.empty() || std::ssize(order) == rank, "its {} do not fit {} axes", attribute,
                 rank);
  for (int axis = 0; std::ssize(order) < rank; ++axis) order.push_back(axis);
  return order;
}

using Orders = std::array<std::vector<int>, 3>;

// What the nodes that were fused did, for operands that the kernel does not take.
Status AttendInSteps(OpCall& call, const Orders& orders) {
  std::array<Tensor, 3> operands;
  for (size_t input = 0; input < operands.size(); ++input) {
    HEARTH_ASSIGN(operands[input], Transpose(call, call.in(input), orders[input]));
  }
  HEARTH_ASSIGN(Tensor y, MatMul(call, operands[0], operands[1]));
  HEARTH_ASSIGN(y, Scale(call, y, call.node().Float("scale", 1)));
  HEARTH_ASSIGN(y, AddBias(call, y, call.in(3)));
  HEARTH_REQUIRE(y.rank() > 0, "its scores are a scalar");
  HEARTH_ASSIGN(y, SoftmaxOfRows(call, y));
  if (call.node().Int("zeros_blind_rows", 0) != 0) {
    HEARTH_ASSIGN(y, MapFloats(call, y, [](double x) { return std::isnan(x) ? 0 : x; }));
  }
  HEARTH_ASSIGN(y, MatMul(call, y, operands[2]));
  HEARTH_ASSIGN(const auto order, OrderOf(call, "out_axes", y.rank()));
  return call.Give(Transpose(call, y, order));
}

Status FusedAttention(OpCall& call) {
  const NodeInfo& node = call.node();
  Orders orders;
  HEARTH_ASSIGN(orders[0], OrderOf(call, "q_axes", call.in(0).rank()));
  HEARTH_ASSIGN(orders[1], OrderOf(call, "k_axes", call.in(1).rank()));
  HEARTH_ASSIGN(orders[2], OrderOf(call, "v_axes", call.in(2).rank()));
  const int rank = call.in(0).rank();
  if (rank < 2 || call.in(1).rank() != rank || call.in(2).rank() != rank ||
      call.in(3).rank() > rank) {
    return AttendInSteps(call, orders);
  }
  // The graph's keys are [size, position].
  std::vector<int> key_order = orders[1];
  std::swap(key_order[rank - 2], key_order[rank - 1]);
  const TiledAttention attention{
      Permuted(call.in(0), orders[0]), Permuted(call.in(1), key_order),
      Permuted(call.in(2), orders[2]), call.in(3),
      node.Float("scale", 1),          node.Int("zeros_blind_rows", 0) != 0,
      node.Int("may_round", 0) != 0};
  HEARTH_ASSIGN(const auto out_order, OrderOf(call, "out_axes", rank));
  if (!attention.Pays() || out_order.back() != rank - 1) return AttendInSteps(call, orders);

  Shape shape;
  std::vector<int> back(rank);
  for (int axis = 0; axis < rank; ++axis) {
    const HeadsView& like = axis == rank - 1 ? attention.v : attention.q;
    shape.push_back(like.shape[4 - rank + out_order[axis]]);
    back[out_order[axis]] = axis;
  }
  HEARTH_ASSIGN(const Tensor y, call.New(call.in(0).type(), shape));
  HEARTH_TRY(attention.Run(call, Permuted(y, back)));
  return call.Give(y);
}

constexpr OpSpec kAttendOps[] = {
    {op::kAttend, 1, "F F F", 1, "joins_heads may_round scale shape! sizes! strides!", Attend},
    {op::kAttention, 1, "F F F F?", 1,
     "k_axes may_round out_axes q_axes scale v_axes zeros_blind_rows", FusedAttention},
};

}  // namespace

std::span<const OpSpec> AttendOps() { return kAttendOps; }

bool TiledAttention::Fits() const {
  for (const HeadsView* view : {&q, &k, &v}) {
    if (view->shape.size() != 4 || HeldAs(view->tensor.type()) != ElementType::kFloat32 ||
        view->tensor.size() == 0 || view->shape[0] != q.shape[0] || view->shape[1] != q.shape[1] ||
        view->shape[2] > kMaxDimension || view->shape[3] > kMaxHeadSize) {
      return false;
    }
  }
  if (k.shape[3] != q.shape[3] || v.shape[2] != k.shape[2]) return false;
  const Shape scores = Join(Dimensions(q.shape, 0, 3), {k.shape[2]});
  return !bias.present() || (HeldAs(bias.type()) == ElementType::kFloat32 && bias.rank() > 0 &&
                             bias.dim(-1) == k.shape[2] &&
                             Broadcast(bias.shape(), scores).value_or(Shape()) == scores);
}

bool TiledAttention::Pays() const { return Fits() && q.shape[2] > 2; }

Status TiledAttention::Run(const OpCall& call, const HeadsView& out) const {
  if (out.tensor.data() == nullptr) return {};
  if (call.context().gpu != nullptr && !bias.present() && !zeros_blind_rows &&
      q.shape[1] <= kMaxHeads && q.shape[2] >= gpu::kLeastOffloadedRows) {
    return AttendOnGpu(*call.context().gpu, *this, out);
  }
  const auto size = [](const HeadsView& view, int axis) {
    return static_cast<int>(view.shape[axis]);
  };
  const KvType type = may_round && call.kernels().prefers_integer_kv ? KvType::kQ16 : KvType::kF32;
  Heads heads{call.kernels(), *this, out, {type, size(k, 3), size(v, 3)}, size(q, 2), size(k, 2)};
  const auto new_bytes = [&](int64_t count, size_t each) {
    return call.New(ElementType::kUint8, {count, static_cast<int64_t>(each)});
  };
  const int64_t all_heads = q.shape[0] * q.shape[1], bias_rows = bias.size() / heads.keys;
  const int pages = heads.pages();
  HEARTH_ASSIGN(const Tensor slabs, new_bytes(all_heads * pages, heads.layout.bytes()));
  HEARTH_ASSIGN(const Tensor scratch, new_bytes(call.threads().threads(), heads.ScratchBytes()));
  HEARTH_ASSIGN(const Tensor visible, new_bytes(bias_rows * heads.spans(), sizeof(VisibleKeys)));
  heads.slabs = slabs.data();
  if (bias.present()) {
    heads.visible = visible.data<VisibleKeys>();
    heads.bias_rows =
        BroadcastStrides(Dimensions(bias.shape(), 0, bias.rank() - 1), Dimensions(q.shape, 0, 3));
  }
  call.ForRanges(bias_rows, heads.keys, [&](int64_t row, int64_t end) {
    for (; row < end; ++row) {
      FindVisible(std::span(bias.data<const float>() + row * heads.keys, heads.keys),
                  visible.data<VisibleKeys>() + row * heads.spans());
    }
  });
  call.ForTasks(all_heads * pages, [&](int64_t task, int /*thread*/) {
    heads.StorePage(task / pages, static_cast<int>(task % pages));
  });
  // Blocks are equally large, in whole tiles.
  const int block_queries =
      RoundUp(CeilDiv(heads.queries, CeilDiv(heads.queries, kBlockQueries)), kTileQueries);
  const int blocks = CeilDiv(heads.queries, block_queries);
  call.ForTasks(all_heads * blocks, [&](int64_t task, int thread) {
    const int first = static_cast<int>(task % blocks) * block_queries;
    heads.AttendBlock(task / blocks, first, std::min(block_queries, heads.queries - first),
                      scratch.data() + thread * heads.ScratchBytes());
  });
  return {};
}

}  // namespace hearth
