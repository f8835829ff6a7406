#include "engine/generic/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/generic/ops/op_tables.h"

namespace hearth {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

void ZeroBlindRows(const Tensor& scores, const Tensor& weights) {
  if (weights.data() == nullptr) return;
  const int64_t keys = scores.dim(-1);
  VisitFloat(scores.type(), [&]<class T>(T) {
    for (int64_t at = 0; at < scores.size(); at += keys) {
      const T* row = scores.data<T>() + at;
      if (std::all_of(row, row + keys, [](T score) { return score == kHidden; })) {
        std::fill_n(weights.data<T>() + at, keys, 0);
      }
    }
  });
}

Result<Tensor> SoftmaxWithSinks(const OpCall& call, const Tensor& scores, const Tensor& sinks) {
  if (!sinks.present()) return SoftmaxOfRows(call, scores);
  HEARTH_ASSIGN(Tensor column, AlongAxis(sinks, scores, 1));
  HEARTH_ASSIGN(column, Expand(call, column, Join(Dimensions(scores.shape(), 0, 3), {1})));
  HEARTH_ASSIGN(const Tensor all, Concatenate(call, std::array{scores, column}, 3));
  HEARTH_ASSIGN(const Tensor weights, SoftmaxOfRows(call, all));
  return Narrow(call, weights, 3, 0, scores.dim(3));
}

// A mask may be shorter than the keys; it hides the rest.
Result<Tensor> MaskAsBias(const OpCall& call, Tensor mask, ElementType type, int64_t keys) {
  if (!mask.present()) return mask;
  HEARTH_ASSIGN(const Tensor hidden, Filled(call, type, {}, kHidden));
  HEARTH_ASSIGN(const Tensor zero, Filled(call, type, {}, 0));
  HEARTH_ASSIGN(mask, mask.type() == ElementType::kBool ? Select(call, mask, zero, hidden)
                                                        : Convert(call, mask, type));
  if (mask.rank() == 0 || mask.dim(-1) >= keys) return mask;
  HEARTH_ASSIGN(const Tensor rest,
                Expand(call, hidden,
                       Join(Dimensions(mask.shape(), 0, mask.rank() - 1), {keys - mask.dim(-1)})));
  return Concatenate(call, std::array{mask, rest}, mask.rank() - 1);
}

Status Attention(OpCall& call) {
  const NodeInfo& node = call.node();
  HEARTH_ASSIGN(const Tensor q, SplitHeads(call, call.in(0), node.Int("q_num_heads", 0)));
  std::array<Tensor, 2> cache;
  for (const size_t index : {0, 1}) {
    HEARTH_ASSIGN(const Tensor fresh,
                  SplitHeads(call, call.in(1 + index), node.Int("kv_num_heads", 0)));
    HEARTH_ASSIGN(cache[index], AppendPositions(call, call.in(4 + index), fresh));
    HEARTH_TRY(call.Give(cache[index], 1 + index));
  }
  const int64_t keys = cache[0].dim(2), past = call.in(4).rank() == 4 ? call.in(4).dim(2) : 0;
  HEARTH_ASSIGN(const Tensor mask, MaskAsBias(call, call.in(3), q.type(), keys));
  const Tensor& lengths = call.in(6);
  HEARTH_REQUIRE(!lengths.present() || lengths.size() == q.dim(0),
                 "its lengths do not fit the batch");
  const int64_t left = node.Int("left_window_size", -1);
  const int64_t right = node.Int("is_causal", 0) != 0 ? 0 : node.Int("right_window_size", -1);
  const auto sees = [&](int64_t batch, int64_t query, int64_t key) {
    const int64_t length = lengths.present() ? std::max<int64_t>(lengths.Int(batch), 0) : keys;
    const int64_t behind = (lengths.present() ? length - q.dim(2) : past) + query - key;
    return key < length && (left < 0 || behind <= left) && (right < 0 || -behind <= right);
  };
  const bool limited = lengths.present() || left >= 0 || right >= 0;
  HEARTH_ASSIGN(const Tensor limits, limited ? BiasWhere(call, q, cache[0], sees) : Tensor());
  HEARTH_ASSIGN(const Attended attended, Attend(call, q, cache[0], cache[1], {mask, limits}));
  HEARTH_TRY(call.Give(attended.scores[node.Int("qk_matmul_output_mode", 0)], 3));
  return call.Give(call.in(0).rank() == 3 ? JoinHeads(call, attended.out) : attended.out);
}

constexpr OpSpec kAttentionOps[] = {
    {"Attention", 23, "F F A A? F? A? I?", 4,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode=0|1|2|3 "
     "right_window_size scale softcap softmax_precision=1|10|11|16",
     Attention},
};

}  // namespace

std::span<const OpSpec> AttentionOps() { return kAttentionOps; }

Result<Tensor> SplitHeads(const OpCall& call, const Tensor& x, int64_t heads) {
  if (x.rank() == 4) return x;
  HEARTH_REQUIRE(x.rank() == 3 && heads > 0 && x.dim(2) >= heads && x.dim(2) % heads == 0,
                 "{} heads do not fit {}", heads, Describe(x.shape()));
  return SwapAxes(call, x.WithShape({x.dim(0), x.dim(1), heads, x.dim(2) / heads}), 1, 2);
}

Result<Tensor> JoinHeads(const OpCall& call, const Tensor& x) {
  HEARTH_ASSIGN(const Tensor y, SwapAxes(call, x, 1, 2));
  return y.WithShape({y.dim(0), y.dim(1), Extent(y.shape(), 2)});
}

Result<Tensor> AppendPositions(const OpCall& call, const Tensor& past, const Tensor& fresh) {
  if (past.size() == 0) return fresh;
  HEARTH_REQUIRE(past.rank() == 4, "its past {} does not have four axes", Describe(past.shape()));
  return Concatenate(call, std::array{past, fresh}, 2);
}

Result<Tensor> BiasWhere(const OpCall& call, const Tensor& q, const Tensor& k,
                         FunctionRef<bool(int64_t, int64_t, int64_t)> sees) {
  const int64_t queries = q.dim(2), keys = k.dim(2);
  HEARTH_ASSIGN(Tensor bias, call.New(ElementType::kFloat32, {q.dim(0), 1, queries, keys}));
  if (bias.data() == nullptr) return bias;
  call.ForRanges(q.dim(0) * queries, 8 * keys, [&](int64_t row, int64_t end) {
    for (; row < end; ++row) {
      for (int64_t key = 0; key < keys; ++key) {
        bias.data<float>()[row * keys + key] =
            sees(row / queries, row % queries, key) ? 0 : kHidden;
      }
    }
  });
  return bias;
}

float AttentionScale(const NodeInfo& node, int64_t head_size) {
  const float usual = 1 / std::sqrt(static_cast<float>(head_size));
  const float given = node.Float("scale", usual);
  return given == 0 && node.op != "Attention" ? usual : given;
}

Result<Attended> Attend(const OpCall& call, const Tensor& q, const Tensor& k, const Tensor& v,
                        std::initializer_list<Tensor> biases, const Tensor& sinks) {
  HEARTH_REQUIRE(k.dim(0) == q.dim(0) && k.dim(1) > 0 && q.dim(1) > 0 && q.dim(1) % k.dim(1) == 0 &&
                     Dimensions(k.shape(), 0, 3) == Dimensions(v.shape(), 0, 3),
                 "the queries {}, keys {} and values {} do not fit together", Describe(q.shape()),
                 Describe(k.shape()), Describe(v.shape()));
  TiledAttention tiled{HeadsView::Of(q), HeadsView::Of(k), HeadsView::Of(v)};
  if (!sinks.present() && !call.wants(3) && call.node().Float("softcap", 0) <= 0 &&
      !call.node().Has("softmax_precision") && tiled.Pays()) {
    for (const Tensor& bias : biases) {
      HEARTH_ASSIGN(tiled.bias, tiled.bias.present() ? AddBias(call, tiled.bias, bias) : bias);
    }
    tiled.scale = AttentionScale(call.node(), q.dim(3));
    tiled.zeros_blind_rows = true;
    if (tiled.Fits()) {
      HEARTH_ASSIGN(const Tensor out,
                    call.New(q.type(), Join(Dimensions(q.shape(), 0, 3), {v.dim(3)})));
      HEARTH_TRY(tiled.Run(call, HeadsView::Of(out)));
      return Attended{out};
    }
  }
  const Shape grouped = {q.dim(0), k.dim(1), q.dim(1) / k.dim(1) * q.dim(2)};
  const Shape shape = Join(Dimensions(q.shape(), 0, 3), {k.dim(2)});
  HEARTH_ASSIGN(const Tensor scaled, Scale(call, q, AttentionScale(call.node(), q.dim(3))));
  HEARTH_ASSIGN(Tensor scores, MatMul(call, scaled.WithShape(Join(grouped, {q.dim(3)})), k, true));
  Attended result;
  result.scores[0] = scores = scores.WithShape(shape);
  if (const float softcap = call.node().Float("softcap", 0); softcap > 0) {
    HEARTH_ASSIGN(scores, Scale(call, scores, 1 / softcap));
    HEARTH_ASSIGN(scores, Activate(call, scores, Activation::kTanh));
    HEARTH_ASSIGN(scores, Scale(call, scores, softcap));
  }
  result.scores[1] = scores;
  for (const Tensor& bias : biases) {
    HEARTH_ASSIGN(scores, AddBias(call, scores, bias));
    HEARTH_REQUIRE(scores.shape() == shape, "the mask {} does not fit the scores {}",
                   Describe(bias.shape()), Describe(shape));
  }
  result.scores[2] = scores;
  HEARTH_ASSIGN(const ElementType precision, call.Type("softmax_precision", scores.type()));
  HEARTH_ASSIGN(scores, CastTo(call, scores, precision));
  HEARTH_ASSIGN(Tensor weights, SoftmaxWithSinks(call, scores, sinks));
  if (precision != q.type()) {
    HEARTH_ASSIGN(weights, CastTo(call, weights.WithType(HeldAs(precision)), precision));
  }
  ZeroBlindRows(scores, weights);
  HEARTH_ASSIGN(result.scores[3], Convert(call, weights, q.type()));
  HEARTH_ASSIGN(const Tensor out,
                MatMul(call, result.scores[3].WithShape(Join(grouped, {k.dim(2)})), v));
  result.out = out.WithShape(Join(Dimensions(q.shape(), 0, 3), {v.dim(3)}));
  return result;
}

}  // namespace hearth
