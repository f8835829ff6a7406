// What a format costs one product, on a few rows of its real input.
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

  // These give the relative error of the product, as a root mean square over the rows.
  double ActivationError(const Matrix& matrix, const QuantizedFormat& format) const;
  double WeightError(const Matrix& matrix, const QuantizedFormat& format,
                     ThreadPool& threads) const;

  // How many times larger the largest channel is than the median one.
  double Spread() const;

 private:
  int columns_;
  std::vector<float> values_;
};

// What rounding blocks of normally distributed values to so many bits costs a product. The largest
// of 32 such values is near 2.4 deviations.
inline double UsualError(int bits) { return 2.4 / (1 << (bits - 1)) / std::sqrt(12.0); }

}  // namespace hearth
