#pragma once

#include <span>
#include <vector>

#include "engine/base/memory.h"
#include "engine/kernels/kernel_set.h"

namespace hearth {

// The rows of the result are whole panels wide.
inline std::vector<float> MultiplyQuantized(const KernelSet& kernels, const QuantizedMatrix& matrix,
                                            std::span<const float> x) {
  const PanelLayout& layout = matrix.layout;
  const int rows = static_cast<int>(x.size()) / layout.columns;
  const size_t stride = layout.panels() * kPanelRows;
  const ProductKernels product = kernels.product(layout.format);
  const Buffer activations = *Buffer::Allocate(product.row_bytes(layout) * rows);
  for (int row = 0; row < rows; ++row)
    product.quantize(matrix, &x[row * layout.columns], row, rows, activations.data());
  std::vector<float> out(rows * stride);
  // In two calls, as two threads would.
  const int middle = layout.pairs() / 2;
  for (const auto& [first, end] : {std::pair{0, middle}, std::pair{middle, layout.pairs()}})
    product.multiply(matrix, first, end, activations.data(), rows, out.data(), stride);
  return out;
}

}  // namespace hearth
