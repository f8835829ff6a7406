// What the converter shares with the operators of hybrid decoders.
#pragma once

#include <span>

#include "engine/kernels/linear_attention.h"
#include "engine/package/node_info.h"
#include "engine/tensor/tensor.h"

namespace hearth {

struct LinearAttentionInput {
  enum Index : size_t { kQuery, kKey, kValue, kState, kDecay, kBeta };
};

// The default of GatedRMSNorm.
inline constexpr float kGatedNormEpsilon = 1e-5f;

// Checks the shapes of a LinearAttention node's inputs, apart from its state.
Result<LinearAttention> DescribeLinearAttention(const NodeInfo& node,
                                                std::span<const Tensor> inputs);

}  // namespace hearth
