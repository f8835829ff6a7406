// What the attention operators share. Heads lie as [batch, head, position, size].
#pragma once

#include "engine/generic/ops/tensor_math.h"

namespace hearth {

// The converter gives this opset to a GroupQueryAttention whose sliding_window_cache must keep its
// size. In any other, a past that holds exactly the earlier positions grows, as a decoder needs.
inline constexpr int kFixedCacheOpset = 2;

// From and to [batch, position, heads * size]. A tensor of four axes is split already.
Result<Tensor> SplitHeads(const OpCall& call, const Tensor& x, int64_t heads);
Result<Tensor> JoinHeads(const OpCall& call, const Tensor& x);

// `fresh` after `past`, if that is present.
Result<Tensor> AppendPositions(const OpCall& call, const Tensor& past, const Tensor& fresh);

// A bias of [batch, 1, queries, keys]: 0 where `sees(batch, query, key)`, and else minus infinity.
Result<Tensor> BiasWhere(const OpCall& call, const Tensor& q, const Tensor& k,
                         FunctionRef<bool(int64_t, int64_t, int64_t)> sees);

struct Attended {
  Tensor out;
  // The scores as scaled, as capped, with the biases, and as weights.
  std::array<Tensor, 4> scores;
};

// The factor of a node's scores. Only to ONNX Runtime's own operators does a `scale` of 0 mean the
// default.
float AttentionScale(const NodeInfo& node, int64_t head_size);

// Query heads share KV heads in groups. The node gives the scale, the soft cap and the softmax's
// precision. Biases that are present are added to the scores. A query that sees no key gives zeros.
// A head's sink is one more score, whose weight goes to no value.
Result<Attended> Attend(const OpCall& call, const Tensor& q, const Tensor& k, const Tensor& v,
                        std::initializer_list<Tensor> biases, const Tensor& sinks = {});

// Turns the first dimensions of each head. The tables are [batch, position, pairs].
Result<Tensor> Rotate(const OpCall& call, const Tensor& x, const Tensor& cos, const Tensor& sin,
                      bool interleaved);
// Likewise, with tables that have a row for each position, and `positions` of [batch, position].
Result<Tensor> RotateTo(const OpCall& call, const Tensor& x, const Tensor& positions,
                        const Tensor& cos, const Tensor& sin, bool interleaved);

}  // namespace hearth
