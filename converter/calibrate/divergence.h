#pragma once

#include <span>

#include "engine/base/thread_pool.h"

namespace hearth {

// The Kullback-Leibler divergence of the softmax of each row of `logits` from that of `expected`,
// summed over the rows, in nats.
double TotalDivergence(std::span<const float> expected, std::span<const float> logits, int width,
                       ThreadPool& threads);

}  // namespace hearth
