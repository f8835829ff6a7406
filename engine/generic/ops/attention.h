// Helpers that the attention operators share. Heads are laid out as [batch, head, position, size].
#pragma once

#include "engine/generic/ops/tensor_math.h"

namespace hearth {

// The converter gives this opset to a GroupQueryAttention whose sliding_window_cache must keep its
// size. With any other opset, a cache that holds exactly the earlier positions grows, as a decoder
// needs.
inline constexpr int kFixedCacheOpset = 2;

// Convert from and to [batch, position, heads * size]. A 4-D tensor is already split.
Result<Tensor> SplitHeads(const OpCall& call, const Tensor& x, int64_t heads);
Result<Tensor> JoinHeads(const OpCall& call, const Tensor& x);

// Appends `fresh` to `past`, if `past` is present.
Result<Tensor> AppendPositions(const OpCall& call, const Tensor& past, const Tensor& fresh);

// A bias of [batch, 1, queries, keys]: 0 where `sees(batch, query, key)`, and else minus infinity.
Result<Tensor> BiasWhere(const OpCall& call, const Tensor& q, const Tensor& k,
                         FunctionRef<bool(int64_t, int64_t, int64_t)> sees);

struct Attended {
  Tensor out;
  // The scores at each stage: scaled, soft-capped, with the biases added, and after the softmax.
  std::array<Tensor, 4> scores;
};

// The factor by which a node scales its scores. A `scale` of 0 means the default only in ONNX
// Runtime's own operators.
float AttentionScale(const NodeInfo& node, int64_t head_size);

// Query heads share KV heads in groups. The node gives the scale, the soft cap and the softmax's
// precision. Biases that are present are added to the scores. A query that sees no key yields
// zeros. A head's sink is an extra score in the softmax, whose weight goes to no value.
Result<Attended> Attend(const OpCall& call, const Tensor& q, const Tensor& k, const Tensor& v,
                        std::initializer_list<Tensor> biases, const Tensor& sinks = {});

// Applies a rotary embedding to the leading dimensions of each head. The tables are [batch,
// position, pairs].
Result<Tensor> Rotate(const OpCall& call, const Tensor& x, const Tensor& cos, const Tensor& sin,
                      bool interleaved);
// As Rotate, with tables that have a row for each position, and `positions` of [batch, position].
Result<Tensor> RotateTo(const OpCall& call, const Tensor& x, const Tensor& positions,
                        const Tensor& cos, const Tensor& sin, bool interleaved);

}  // namespace hearth
