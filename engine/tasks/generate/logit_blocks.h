// Vectorized passes over a row of logits. They summarize the row in blocks, so that the sampler
// then reads only the few blocks that matter.
#pragma once

#include <cstddef>
#include <span>

namespace hearth {

inline constexpr size_t kLogitBlock = 64;

// Writes the largest logit of each block. False if any logit is not finite.
bool FindBlockMaxima(std::span<const float> logits, std::span<float> maxima);

// Turns each logit into its weight, exp((logit - top) / temperature). `top` must be at least the
// largest logit. Weights below 1e-30 become 0. The bits are the same on every CPU.
void ToWeights(std::span<float> logits, float top, float temperature);

// Writes the sum of each block, and returns the total.
double SumBlocks(std::span<const float> weights, std::span<float> sums);

}  // namespace hearth
