// Estimates the error that a quantized format adds to one matrix product, from a few rows of the
// product's real input.
#pragma once

#include <cmath>

#include "converter/graph/matrix.h"
#include "engine/base/thread_pool.h"
#include "engine/kernels/panel_layout.h"

namespace hearth {

// Evenly spaced rows of a product's input.
class InputRows {
 public:
  // The last axis of `x` is a row.
  explicit InputRows(const Tensor& x);

  int columns() const { return columns_; }
  // For each column, the sum of its squares over all the rows of `x`, each scaled to length 1.
  std::span<const float> squares() const { return squares_; }

  // Both return the product's relative error, as a root mean square over the rows: from rounding
  // the activations, and from rounding the weights.
  double ActivationError(const Matrix& matrix, const QuantizedFormat& format,
                         ThreadPool& threads) const;
  double WeightError(const Matrix& matrix, const QuantizedFormat& format,
                     ThreadPool& threads) const;

  // How many times larger the largest channel is than the median one.
  double Spread() const;

 private:
  int columns_;
  std::vector<float> values_;
  std::vector<float> squares_;
};

// A product's expected relative error when blocks of normally distributed values are rounded to
// `bits` bits. The largest of 32 such values is about 2.4 standard deviations.
inline double UsualError(int bits) { return 2.4 / (1 << (bits - 1)) / std::sqrt(12.0); }

}  // namespace hearth
