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

// Elements of a tensor, read as [batch, head, position, size].
struct HeadsView {
  Tensor tensor;
  Shape shape;
  Strides strides;

  static HeadsView Of(const Tensor& x) { return {x, x.shape(), StridesOf(x.shape())}; }
};

// softmax(scale * q k + bias) v on the fused path's kernel, which stores no matrix of scores, and
// skips the keys that the bias hides at either end.
struct TiledAttention {
  HeadsView q, k, v;
  Tensor bias;  // May be absent.
  float scale = 1;
  bool zeros_blind_rows = false;  // A query whose softmax is NaN gives zeros.
  bool may_round = false;         // Whether it may compute in 16 bits.

  // Whether the kernel takes these operands.
  bool Fits() const;
  // As Fits, and there are enough queries to pay for copying the keys and values into pages.
  bool Pays() const;
  // The elements of each of `out`'s rows must be consecutive.
  Status Run(const OpCall& call, const HeadsView& out) const;
};

struct Attended {
  Tensor out;
  // The scores at each stage: scaled, soft-capped, with the biases added, and after the softmax.
  // Present if the node asks for them.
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
