#include "engine/matmul/float_product.h"

#include <algorithm>

namespace hearth {

void FloatProduct::RunTask(const KernelSet& kernels, int64_t task) const {
  // Neighbouring tasks share their weights.
  const int64_t group_tasks = tasks() / groups, group_passes = passes() / groups;
  const int output = static_cast<int>(task % group_tasks / group_passes) * kFloatTileOutputs;
  const int64_t pass = task / group_tasks * group_passes + task % group_passes;
  const int64_t first = pass * rows / passes();
  const int count = static_cast<int>((pass + 1) * rows / passes() - first);
  std::array<const float*, kFloatTileRows> inputs;
  for (int row = 0; row < count; ++row) inputs[row] = input(first + row);
  kernels.multiply_floats({.panels = weights.floats + weights.FloatIndex(output, 0),
                           .outputs = std::min(kFloatTileOutputs, weights.rows - output),
                           .depth = weights.columns,
                           .rows = inputs.data(),
                           .row_count = count,
                           .offsets = offsets,
                           .bias = bias != nullptr ? bias + output : nullptr,
                           .out = out + first * row_stride + output * output_stride,
                           .row_stride = row_stride,
                           .output_stride = output_stride});
}

}  // namespace hearth
