#pragma once

#include "engine/base/memory.h"
#include "engine/kernels/weights.h"

namespace hearth {

// The pairs of quantized panels in one task: so few that threads finish together, and so many that
// claiming a task costs nothing.
inline int PairsPerTask(const Weights& weights) {
  constexpr int kTaskWeights = 32 * 1024;
  return CeilDiv(kTaskWeights, 2 * kPanelRows * weights.columns);
}

}  // namespace hearth
