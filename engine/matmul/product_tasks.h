#pragma once

#include "engine/base/memory.h"
#include "engine/kernels/weights.h"

namespace hearth {

// How many rows one pass of a product takes. With more, their rounded activations outgrow the L2
// cache. It is also the default size of a decoder's step.
inline constexpr int kPassRows = 128;

// The pairs of quantized panels in one task: few enough that threads finish together, and enough
// that claiming a task costs nothing in comparison.
inline int PairsPerTask(const Weights& weights) {
  constexpr int kTaskWeights = 32 * 1024;
  return CeilDiv(kTaskWeights, 2 * kPanelRows * weights.columns);
}

}  // namespace hearth
