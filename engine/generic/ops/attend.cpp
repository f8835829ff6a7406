// Attention with no mask, on the fused path's kernel, so that no matrix of scores is ever stored.
// It reads its operands at any strides, which spares their transposes.
#include <algorithm>

#include "engine/base/thread_pool.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/strides.h"
#include "engine/kernels/partial_attention.h"
#include "engine/package/description.h"

namespace hearth {
namespace {

// Queries that go through a span together, while it is in the L2 cache.
constexpr int kBlockQueries = 10 * kTileQueries;

// [head, position, element]
struct Operand {
  const float* data;
  std::span<const int64_t> strides;

  // `spare` holds the result if the elements are not consecutive.
  const float* Row(int head, int position, int size, float* spare) const {
    const float* first = data + head * strides[0] + position * strides[1];
    if (strides[2] == 1) return first;
    for (int at = 0; at < size; ++at) spare[at] = first[at * strides[2]];
    return spare;
  }
};

struct Heads {
  const KernelSet& kernels;
  Operand q, k, v;
  int queries, keys, size;
  float scale;
  KvType type;
  std::byte* slabs;

  SlabLayout layout() const { return {type, size}; }
  int pages() const { return CeilDiv(keys, kPageTokens); }
  std::byte* Slab(int head, int page) const {
    return slabs + (static_cast<size_t>(head) * pages() + page) * layout().bytes();
  }
  size_t ScratchBytes() const { return size_t{3} * kBlockQueries * Partials::QueryBytes(size); }

  void StorePage(int head, int page) const {
    const int first = page * kPageTokens, count = std::min(kPageTokens, keys - first);
    if (count < kPageTokens) std::fill_n(Slab(head, page), layout().bytes(), std::byte{});
    float key[kMaxHeadSize], value[kMaxHeadSize];
    for (int slot = 0; slot < count; ++slot) {
      kernels.StoreKv(layout(), k.Row(head, first + slot, size, key),
                      v.Row(head, first + slot, size, value), slot, Slab(head, page));
    }
  }

  void AttendBlock(int head, int first, std::byte* scratch, float* out) const {
    const int count = std::min(kBlockQueries, queries - first);
    const Partials result{scratch, size}, later{scratch + ScratchBytes() / 3, size};
    const Partials gathered{scratch + 2 * ScratchBytes() / 3, size};
    const float* rows[kBlockQueries];
    for (int query = 0; query < count; ++query) {
      rows[query] = q.Row(head, first + query, size, gathered.Output(query));
    }
    for (int start = 0; start < keys; start += kSpanTokens) {
      const Partials& part = start == 0 ? result : later;
      const int seen = std::min(kSpanTokens, keys - start);
      AttentionTile tile{.layout = layout(), .scale = scale};
      for (int page = 0; page * kPageTokens < seen; ++page) {
        tile.slabs[page] = Slab(head, start / kPageTokens + page);
      }
      for (int query = 0; query < count; ++query) {
        tile.queries[tile.count++] = {rows[query], 0, seen, part.Output(query),
                                      &part.Totals(query)};
        if (tile.count < kTileQueries && query + 1 < count) continue;
        kernels.Attend(tile);
        tile.count = 0;
      }
      if (start > 0) result.Fold(later, count);
    }
    for (int query = 0; query < count; ++query) {
      result.Finish(query, nullptr, out + static_cast<size_t>(first + query) * size);
    }
  }
};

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
    return Operand{call.in(input).data<float>(), strides.subspan(3 * input, 3)};
  };
  const auto size = [&](size_t index) { return static_cast<int>(sizes[index]); };
  const bool rounds = call.node().Int("may_round", 0) != 0 && call.kernels().prefers_integer_kv;
  Heads heads{call.kernels(),
              operand(0),
              operand(1),
              operand(2),
              size(1),
              size(2),
              size(3),
              call.node().Float("scale", 1),
              rounds ? KvType::kQ16 : KvType::kF32};
  const int pages = heads.pages(), blocks = CeilDiv(heads.queries, kBlockQueries);
  HEARTH_ASSIGN(const Tensor slabs,
                call.New(ElementType::kUint8,
                         {sizes[0], pages, static_cast<int64_t>(heads.layout().bytes())}));
  HEARTH_ASSIGN(const Tensor scratch,
                call.New(ElementType::kUint8,
                         {call.threads().threads(), static_cast<int64_t>(heads.ScratchBytes())}));
  heads.slabs = slabs.data();
  call.ForTasks(sizes[0] * pages,
                [&](int task, int /*thread*/) { heads.StorePage(task / pages, task % pages); });
  call.ForTasks(sizes[0] * blocks, [&](int task, int thread) {
    const int head = task / blocks;
    heads.AttendBlock(head, task % blocks * kBlockQueries,
                      scratch.data() + thread * heads.ScratchBytes(),
                      y.data<float>() + head * sizes[1] * sizes[3]);
  });
  return call.Give(y);
}

constexpr OpSpec kAttendOps[] = {
    {op::kAttend, 1, "F F F", 1, "may_round scale shape! sizes! strides!", Attend}};

}  // namespace

std::span<const OpSpec> AttendOps() { return kAttendOps; }

}  // namespace hearth
