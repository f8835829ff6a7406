#include "converter/accuracy/product_error.h"

#include <algorithm>
#include <numeric>

#include "converter/quantize/pack.h"
#include "converter/quantize/scale_range.h"
#include "engine/matmul/product.h"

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

// A few of a matrix's rows, quantized.
struct PackedSample {
  static std::optional<PackedSample> Of(const Matrix& sampled, const QuantizedFormat& format,
                                        ThreadPool& threads) {
    const PanelLayout layout{format, sampled.rows(), sampled.columns()};
    const int exponent = ChooseScaleExponent(sampled, format, threads);
    PackedSample sample{std::vector<std::byte>(layout.bytes())};
    if (!PackMatrix(sampled, format, threads, sample.bytes, exponent)) return std::nullopt;
    sample.weights = {layout.rows, layout.columns, nullptr,
                      QuantizedMatrix{layout, sample.bytes.data(), std::ldexp(1.0f, exponent)}};
    return sample;
  }

  Floats ReadAll() const {
    Floats rounded(static_cast<size_t>(weights.rows) * weights.columns);
    for (int row = 0; row < weights.rows; ++row)
      weights.ReadRow(row, &rounded[static_cast<size_t>(row) * weights.columns]);
    return rounded;
  }

  std::vector<std::byte> bytes;
  Weights weights;
};

// For each input row, its products with kWeightRows rows of weights. Missing ones are zero.
using Products = std::vector<double>;

Products ExactProducts(const Floats& x, const Floats& weights, size_t columns) {
  Products products(x.size() / columns * kWeightRows);
  for (size_t row = 0; row < x.size() / columns; ++row) {
    for (size_t output = 0; output < weights.size() / columns; ++output) {
      products[row * kWeightRows + output] = std::transform_reduce(
          &x[row * columns], &x[row * columns] + columns, &weights[output * columns], 0.0,
          std::plus(), [](double a, double b) { return a * b; });
    }
  }
  return products;
}

double RelativeError(const Products& exact, const Products& rounded) {
  double total = 0, rows = 0;
  for (size_t row = 0; row < exact.size(); row += kWeightRows) {
    double misses = 0, squares = 0;
    for (size_t at = row; at < row + kWeightRows; ++at) {
      misses += std::pow(rounded[at] - exact[at], 2);
      squares += exact[at] * exact[at];
    }
    if (!std::isnormal(squares)) continue;
    total += misses / squares;
    ++rows;
  }
  return rows > 0 ? std::sqrt(total / rows) : 0;
}

}  // namespace

InputRows::InputRows(const Tensor& x) : columns_(static_cast<int>(x.dim(-1))), squares_(columns_) {
  const int64_t rows = x.size() / columns_, step = CeilDiv(rows, kInputRows);
  for (int64_t row = 0; row < rows; ++row) {
    const float* first = x.data<float>() + row * columns_;
    if (row % step == 0) values_.insert(values_.end(), first, first + columns_);
    const float total = std::transform_reduce(first, first + columns_, first, 0.0f);
    if (!std::isnormal(total)) continue;
    for (int at = 0; at < columns_; ++at) squares_[at] += first[at] * first[at] / total;
  }
}

double InputRows::ActivationError(const Matrix& matrix, const QuantizedFormat& format,
                                  ThreadPool& threads) const {
  if (format.float_activations) return 0;
  // Products skip the residuals.
  QuantizedFormat multiplied = format;
  multiplied.residuals = false;
  const auto sample = PackedSample::Of(SampledRows(matrix), multiplied, threads);
  if (!sample) return 0;
  const KernelSet& kernels = SupportedKernelSets().back();
  const int64_t rows = std::ssize(values_) / columns_;
  Floats out(rows * kWeightRows);
  const ProductPart part{&sample->weights, out.data(), kWeightRows};
  const Result<Buffer> scratch = Buffer::Allocate(ProductScratchBytes(kernels, {&part, 1}, rows));
  if (!scratch) return 0;
  const auto input = [&](int64_t row) { return &values_[row * columns_]; };
  Multiply({kernels, PoolLoop(threads), scratch->data()}, {rows, input}, {&part, 1});
  return RelativeError(ExactProducts(values_, sample->ReadAll(), columns_),
                       {out.begin(), out.end()});
}

double InputRows::WeightError(const Matrix& matrix, const QuantizedFormat& format,
                              ThreadPool& threads) const {
  const Matrix sampled = SampledRows(matrix);
  const auto sample = PackedSample::Of(sampled, format, threads);
  if (!sample) return 0;
  return RelativeError(ExactProducts(values_, ReadAll(sampled), columns_),
                       ExactProducts(values_, sample->ReadAll(), columns_));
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
