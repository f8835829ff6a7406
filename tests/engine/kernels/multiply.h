#pragma once

#include <gtest/gtest.h>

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

// A matrix with a bias must give exactly the sum of the bias and what it gives without one.
inline void ExpectBiasIsAdded(const KernelSet& kernels, QuantizedMatrix matrix,
                              std::span<const float> x, std::span<const float> bias) {
  const std::vector<float> plain = MultiplyQuantized(kernels, matrix, x);
  matrix.bias = bias.data();
  const std::vector<float> biased = MultiplyQuantized(kernels, matrix, x);
  const size_t stride = matrix.layout.panels() * kPanelRows;
  for (size_t first = 0; first < plain.size(); first += stride) {
    for (size_t output = 0; output < bias.size(); ++output)
      ASSERT_EQ(biased[first + output], plain[first + output] + bias[output]) << output;
  }
}

}  // namespace hearth
