// Rotary position embeddings.
#include <algorithm>

#include "engine/generic/ops/attention.h"
#include "engine/generic/ops/op_tables.h"

namespace hearth {
namespace {

Status GiveLikeInput(OpCall& call, const Tensor& heads) {
  return call.Give(call.in(0).rank() == 3 ? JoinHeads(call, heads) : heads);
}

// The tables may be wider than what is turned.
Result<Tensor> TrimTable(const OpCall& call, const Tensor& table, const Tensor& x) {
  const int64_t given = call.node().Int("rotary_embedding_dim", 0);
  HEARTH_REQUIRE(table.rank() > 1, "its table is {}", Describe(table.shape()));
  return Narrow(call, table, table.rank() - 1, 0, (given != 0 ? given : x.dim(3)) / 2);
}

Status Standard(OpCall& call) {
  const bool interleaved = call.node().Int("interleaved", 0) != 0;
  HEARTH_ASSIGN(const Tensor x, SplitHeads(call, call.in(0), call.node().Int("num_heads", 0)));
  HEARTH_ASSIGN(const Tensor cos, TrimTable(call, call.in(1), x));
  HEARTH_ASSIGN(const Tensor sin, TrimTable(call, call.in(2), x));
  HEARTH_ASSIGN(const Tensor y, call.has(3) ? RotateTo(call, x, call.in(3), cos, sin, interleaved)
                                            : Rotate(call, x, cos, sin, interleaved));
  return GiveLikeInput(call, y);
}

// Checks a contrib operator's tables, and splits its input into heads.
Result<Tensor> ContribHeads(const OpCall& call) {
  const Tensor& cos = call.in(2);
  HEARTH_REQUIRE(cos.rank() == 2 && cos.size() > 0 && call.in(0).rank() > 2, "its table is {}",
                 Describe(cos.shape()));
  const int64_t heads = call.node().Int("num_heads", 0);
  const int64_t turned = call.node().Int("rotary_embedding_dim", 0);
  HEARTH_REQUIRE(turned == 0 || heads != 0 || call.in(0).rank() == 4,
                 "its rotary_embedding_dim needs num_heads");
  // ONNX Runtime reads a wider table as if it had more and shorter rows, which no model can mean.
  if (turned != 0 && turned != 2 * cos.dim(1)) {
    return Fail(ErrorCode::kUnsupported,
                "a rotary_embedding_dim of {} with tables of {} is not implemented", turned,
                Describe(cos.shape()));
  }
  return SplitHeads(call, call.in(0), heads != 0 ? heads : call.in(0).dim(2) / (2 * cos.dim(1)));
}

Status Contrib(OpCall& call) {
  HEARTH_ASSIGN(const Tensor x, ContribHeads(call));
  Tensor positions = call.in(1);
  if (positions.size() == 1) {
    // It is where the sequence starts.
    HEARTH_ASSIGN(const Tensor steps, Iota(call, x.dim(2)));
    HEARTH_ASSIGN(positions, Add(call, steps, positions.WithShape({1, 1})));
  }
  HEARTH_ASSIGN(const Tensor y, RotateTo(call, x, positions, call.in(2), call.in(3),
                                         call.node().Int("interleaved", 0) != 0));
  return GiveLikeInput(call, y);
}

// A token has three positions: in time, height and width. Each turns some of the pairs.
Status Multimodal(OpCall& call) {
  HEARTH_ASSIGN(const Tensor x, ContribHeads(call));
  const int64_t pairs = call.in(2).dim(1);
  const auto sections = call.node().Ints("mrope_section");
  const auto fits = [&](int64_t section) { return section >= 0 && section <= pairs; };
  HEARTH_REQUIRE(sections.size() == 3 && std::ranges::all_of(sections, fits) &&
                     sections[0] + sections[1] + sections[2] == pairs,
                 "its mrope_section is not three parts of {}", pairs);
  HEARTH_REQUIRE(
      call.in(1).rank() == 3 && call.in(1).dim(0) == 3 && call.in(3).shape() == call.in(2).shape(),
      "its positions are {}, or its tables differ", Describe(call.in(1).shape()));
  std::vector<int64_t> picks(pairs);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    int64_t axis = (pair >= sections[0] ? 1 : 0) + (pair >= sections[0] + sections[1] ? 1 : 0);
    if (call.node().Int("mrope_layout", 0) == 1)
      axis = pair < 3 * sections[pair % 3] ? pair % 3 : 0;
    picks[pair] = axis * pairs + pair;
  }
  const auto rows_of = [&](const Tensor& table) -> Result<Tensor> {
    HEARTH_ASSIGN(Tensor rows, Gather(call, table, call.in(1), 0));
    HEARTH_ASSIGN(rows, Transpose(call, rows, {1, 2, 0, 3}));
    return Gather(call, rows.WithShape({rows.dim(0), rows.dim(1), 3 * pairs}),
                  Tensor::Of({pairs}, picks), 2);
  };
  HEARTH_ASSIGN(const Tensor cos, rows_of(call.in(2)));
  HEARTH_ASSIGN(const Tensor sin, rows_of(call.in(3)));
  HEARTH_ASSIGN(const Tensor y, Rotate(call, x, cos, sin, call.node().Int("interleaved", 0) != 0));
  return GiveLikeInput(call, y);
}

constexpr OpSpec kRotaryOps[] = {
    {"RotaryEmbedding", 23, "F F F I?", 1, "interleaved num_heads rotary_embedding_dim", Standard},
    {"com.microsoft.MRotaryEmbedding", 1, "F I F F", 1,
     "interleaved is_packed_batching=0 mrope_layout=0|1 mrope_section! num_heads "
     "rotary_embedding_dim scale=1",
     Multimodal},
    {"com.microsoft.RotaryEmbedding", 1, "F I F F", 1,
     "interleaved is_packed_batching=0 num_heads rotary_embedding_dim scale=1", Contrib},
};

}  // namespace

std::span<const OpSpec> RotaryOps() { return kRotaryOps; }

Result<Tensor> Rotate(const OpCall& call, const Tensor& x, const Tensor& cos, const Tensor& sin,
                      bool interleaved) {
  HEARTH_REQUIRE(
      cos.rank() == 3 && sin.shape() == cos.shape() && 2 * cos.dim(2) <= x.dim(3) &&
          (cos.dim(0) == 1 || cos.dim(0) == x.dim(0)) && cos.dim(1) == x.dim(2) &&
          HeldAs(cos.type()) == HeldAs(x.type()) && HeldAs(sin.type()) == HeldAs(x.type()),
      "the rotary tables {} and {} do not fit {}", Describe(cos), Describe(sin), Describe(x));
  HEARTH_ASSIGN(Tensor y, Materialize(call, x.shape(), {x, StridesOf(x.shape())}));
  if (y.data() == nullptr) return y;
  const int64_t pairs = cos.dim(2), step = interleaved ? 2 : 1, partner = interleaved ? 1 : pairs;
  const Shape rows = Dimensions(x.shape(), 0, 3);
  const Strides table_rows = BroadcastStrides({cos.dim(0), 1, cos.dim(1)}, rows);
  VisitFloat(x.type(), [&]<class T>(T) {
    call.ForRanges(Extent(rows, 0), x.dim(3), [&](int64_t row, int64_t end) {
      for (; row < end; ++row) {
        const int64_t table = OffsetOf(row, rows, table_rows) * pairs;
        T* head = y.data<T>() + row * x.dim(3);
        for (int64_t pair = 0; pair < pairs; ++pair, head += step) {
          const T c = cos.data<T>()[table + pair], s = sin.data<T>()[table + pair];
          const T a = head[0], b = head[partner];
          head[0] = a * c - b * s;
          head[partner] = a * s + b * c;
        }
      }
    });
  });
  return y;
}

Result<Tensor> RotateTo(const OpCall& call, const Tensor& x, const Tensor& positions,
                        const Tensor& cos, const Tensor& sin, bool interleaved) {
  HEARTH_ASSIGN(const Tensor cos_rows, Gather(call, cos, positions, 0));
  HEARTH_ASSIGN(const Tensor sin_rows, Gather(call, sin, positions, 0));
  return Rotate(call, x, cos_rows, sin_rows, interleaved);
}

}  // namespace hearth
