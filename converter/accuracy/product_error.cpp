#include "converter/accuracy/product_error.h"

#include <algorithm>
#include <numeric>

#include "converter/quantize/pack.h"
#include "converter/quantize/scale_range.h"

namespace hearth {
namespace {

// Enough rows to estimate an error to within a fifth.
constexpr int64_t kInputRows = 8;
constexpr int kWeightRows = 2 * kPanelRows;

using Floats = std::vector<float>;

Matrix SampledRows(const Matrix& matrix) {
  const int count = std::min(kWeightRows, matrix.rows());
  return matrix.SomeRows(0, count, matrix.rows() / count);
}

Floats ReadAll(const Matrix& matrix) {
  Floats weights(static_cast<size_t>(matrix.rows()) * matrix.columns());
  matrix.ReadRows(0, matrix.rows(), weights.data());
  return weights;
}

double Dot(const float* a, const float* b, size_t count) {
  return std::transform_reduce(a, a + count, b, 0.0, std::plus(),
                               [](double x, double y) { return x * y; });
}

// The error of `rounded_x` times `rounded_weights`, relative to `x` times `weights`.
double RelativeError(const Floats& x, const Floats& weights, const Floats& rounded_x,
                     const Floats& rounded_weights, size_t columns) {
  double total = 0, rows = 0;
  for (size_t row = 0; row < x.size(); row += columns) {
    double misses = 0, squares = 0;
    for (size_t output = 0; output < weights.size(); output += columns) {
      const double exact = Dot(&x[row], &weights[output], columns);
      misses += std::pow(Dot(&rounded_x[row], &rounded_weights[output], columns) - exact, 2);
      squares += exact * exact;
    }
    if (!std::isnormal(squares)) continue;
    total += misses / squares;
    ++rows;
  }
  return rows > 0 ? std::sqrt(total / rows) : 0;
}

}  // namespace

InputRows::InputRows(const Tensor& x) : columns_(static_cast<int>(x.dim(-1))) {
  const int64_t rows = x.size() / columns_, step = CeilDiv(rows, kInputRows);
  for (int64_t row = 0; row < rows; row += step) {
    const float* first = x.data<float>() + row * columns_;
    values_.insert(values_.end(), first, first + columns_);
  }
}

double InputRows::ActivationError(const Matrix& matrix, const QuantizedFormat& format) const {
  if (format.float_activations) return 0;
  Floats rounded = values_;
  for (size_t row = 0; row < rounded.size(); row += columns_) {
    for (int start = 0; start < columns_; start += format.block()) {
      const std::span block(&rounded[row + start], std::min(format.block(), columns_ - start));
      float step = 0;
      for (const float x : block) step = std::max(step, std::abs(x) / 127);
      for (float& x : block) x = step > 0 ? std::nearbyint(x / step) * step : 0;
    }
  }
  const Floats weights = ReadAll(SampledRows(matrix));
  return RelativeError(values_, weights, rounded, weights, columns_);
}

double InputRows::WeightError(const Matrix& matrix, const QuantizedFormat& format,
                              ThreadPool& threads) const {
  const Matrix sampled = SampledRows(matrix);
  const PanelLayout layout{format, sampled.rows(), sampled.columns()};
  const int exponent = ChooseScaleExponent(sampled, format, threads);
  std::vector<std::byte> bytes(layout.bytes());
  if (!PackMatrix(sampled, format, threads, bytes, exponent)) return 0;
  const QuantizedMatrix packed{layout, bytes.data(), std::ldexp(1.0f, exponent)};
  const Floats weights = ReadAll(sampled);
  Floats rounded(weights.size());
  for (int row = 0; row < layout.rows; ++row) {
    packed.ReadRow(row, &rounded[static_cast<size_t>(row) * columns_]);
  }
  return RelativeError(values_, weights, values_, rounded, columns_);
}

double InputRows::Spread() const {
  std::vector<double> squares(columns_);
  for (size_t at = 0; at < values_.size(); ++at) {
    if (std::isfinite(values_[at])) squares[at % columns_] += std::pow(values_[at], 2);
  }
  std::erase(squares, 0);
  if (squares.empty()) return 1;
  std::ranges::sort(squares);
  return std::sqrt(squares.back() / squares[squares.size() / 2]);
}

}  // namespace hearth
