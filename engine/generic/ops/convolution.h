// A convolution of images whose channels are last, and the three methods that compute one. Each
// checks the weights against its own layout, and writes the output if that has elements.
#pragma once

#include "engine/generic/ops/pixel_window.h"
#include "engine/generic/ops/tile_writer.h"
#include "engine/kernels/kernel_set.h"

namespace hearth {

struct Convolution {
  const OpCall& call;
  const PixelWindow& window;
  const TileWriter& writer;
  int64_t outputs;
  int64_t groups;
  bool has_codes;
  int zero;

  const Tensor& x() const { return call.in(network_input::kX); }
  const Tensor& weights() const { return call.in(network_input::kWeights); }
  const NetworkKernels& kernels() const { return call.kernels().networks; }
  bool kernel_writes() const { return !has_codes && writer.lets_kernels_write(); }

  Status CheckOperand(size_t input, ElementType type, const Shape& shape) const {
    HEARTH_REQUIRE(call.in(input).type() == type && call.in(input).shape() == shape,
                   "its weights do not fit {} channels in {} groups", window.channels, groups);
    return {};
  }
};

// Appends runs of at most kMostRunSteps that cover `steps` steps from `offset`.
void AddRuns(int64_t offset, int64_t steps, std::vector<PatchRun>& runs);

Status ConvolvePatches(const Convolution& convolution);
Status ConvolveDepthwise(const Convolution& convolution);
Status ConvolveByWinograd(const Convolution& convolution);

}  // namespace hearth
