// Adds a quantized matrix's bias, for the products that do not do so as they store their results.
#pragma once

#include "engine/kernels/common/vector.h"
#include "engine/kernels/panel_layout.h"

namespace hearth::kernels {

// The biases of a vector of rows, from `row` on. Those of the padding are zero.
template <class Simd>
HEARTH_INLINE typename Simd::Float BiasesFrom(const QuantizedMatrix& matrix, int row) {
  const int left = matrix.layout.rows - row;
  return left > 0 ? LoadSome<typename Simd::Float>(matrix.bias + row, left)
                  : typename Simd::Float{};
}

template <class Simd, auto kMultiply>
void MultiplyAndAddBias(const QuantizedMatrix& matrix, int first, int end,
                        const std::byte* activations, int rows, float* out, size_t stride) {
  kMultiply(matrix, first, end, activations, rows, out, stride);
  if (matrix.bias == nullptr) return;
  for (const int side : {0, matrix.layout.pairs()}) {
    const int last = Min((side + end) * kPanelRows, matrix.layout.rows);
    for (int at = (side + first) * kPanelRows; at < last; at += Simd::kLanes) {
      const auto biases = BiasesFrom<Simd>(matrix, at);
      for (int row = 0; row < rows; ++row) {
        float* result = out + row * stride + at;
        Store(Load<typename Simd::Float>(result) + biases, result);
      }
    }
  }
}

}  // namespace hearth::kernels
