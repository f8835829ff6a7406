// Splits a product with float panels into tasks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/base/function_ref.h"
#include "engine/kernels/kernel_set.h"
#include "engine/kernels/weights.h"

namespace hearth {

// The fields mean what FloatTile's do, but describe the whole product.
struct FloatProduct {
  const Weights& weights;
  int64_t rows;
  FunctionRef<const float*(int64_t row)> input;
  float* out;
  size_t row_stride;
  size_t output_stride = 1;
  const float* bias = nullptr;
  const int64_t* offsets = nullptr;
  // The rows are cut into this many groups, each of whose tasks are consecutive.
  int groups = 1;

  int64_t tasks() const { return passes() * CeilDiv(weights.rows, kFloatTileOutputs); }
  void RunTask(const KernelSet& kernels, int64_t task) const;

 private:
  int64_t passes() const { return RoundUp(CeilDiv(rows, kFloatTileRows), groups); }
};

}  // namespace hearth
