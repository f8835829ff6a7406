#include "converter/quantize/pack_rotated.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <numeric>
#include <optional>
#include <random>

#include "converter/quantize/level_search.h"

namespace hearth {
namespace {

// The share of the mean variance that is added to every column's, which bounds the feedback.
constexpr double kDamping = 0.01;

// Keeps the factors within float32, even beside a column of zeros.
constexpr double kWidestRatio = 1e32;

// A column whose weights' squares are further than this from the median is scaled to the median.
constexpr double kUsualRatio = 256;

// For each column, the sum of its weights' squares. A row has scales of its own, so it counts as
// having length 1.
std::vector<double> ColumnSquares(const Matrix& matrix, ThreadPool& threads) {
  // A fixed split, so that the sums do not depend on the thread count.
  constexpr int kBands = 8;
  const size_t columns = matrix.columns();
  const int band_rows = RoundUp(CeilDiv(matrix.rows(), kBands), kSearchRows);
  std::vector<std::vector<double>> bands(kBands, std::vector<double>(columns));
  threads.For(CeilDiv(matrix.rows(), band_rows), [&](int band, int /*thread*/) {
    const int end = std::min(matrix.rows(), (band + 1) * band_rows);
    std::vector<float> rows(std::min(kSearchRows, matrix.rows()) * columns);
    for (int first = band * band_rows; first < end; first += kSearchRows) {
      const size_t count = std::min(kSearchRows, end - first);
      matrix.ReadRows(first, static_cast<int>(count), rows.data());
      for (size_t row = 0; row < count; ++row) {
        const float* weights = &rows[row * columns];
        const auto square = [](double weight) { return weight * weight; };
        const double total =
            std::transform_reduce(weights, weights + columns, 0.0, std::plus(), square);
        const double inverse = total != 0 ? 1 / total : 0;
        for (size_t at = 0; at < columns; ++at) bands[band][at] += square(weights[at]) * inverse;
      }
    }
  });
  for (int band = 1; band < kBands; ++band)
    std::ranges::transform(bands[0], bands[band], bands[0].begin(), std::plus());
  return std::move(bands[0]);
}

// Each of `squares` over the median of those that are not zero.
std::vector<double> OverMedian(std::vector<double> squares) {
  std::vector<double> ranked = squares;
  std::erase(ranked, 0);
  if (ranked.empty()) ranked = {1};
  const auto middle = ranked.begin() + std::ssize(ranked) / 2;
  std::ranges::nth_element(ranked, middle);
  for (double& square : squares)
    square = std::clamp(square / *middle, 1 / kWidestRatio, kWidestRatio);
  return squares;
}

// The rotation gives all of a group's columns the same error, so the factors first balance their
// sizes. Random signs keep a pattern in the weights from meeting the transform's.
std::vector<float> ColumnFactors(const PanelLayout& layout, std::vector<double> weight_squares,
                                 const InputStatistics& statistics) {
  std::vector<double> weights = OverMedian(std::move(weight_squares));
  // A model may hold a scale in its weights, and the inverse in their input. That is undone in
  // full.
  std::vector<double> squares(weights.size(), 1);
  std::vector<double> inputs(weights.size(), 1);
  // Feedback deals with the inputs' sizes better.
  const bool balances_inputs = !statistics.squares.empty() && statistics.moments == nullptr;
  for (size_t at = 0; at < weights.size(); ++at) {
    if (weights[at] < 1 / kUsualRatio || weights[at] > kUsualRatio)
      std::swap(squares[at], weights[at]);
    if (balances_inputs) inputs[at] = statistics.squares[at] * squares[at];
  }
  inputs = OverMedian(std::move(inputs));
  // A power of 1/4 gives the least error. Where the inputs are unknown, half of that does, since
  // large weights often meet large inputs.
  const double power = statistics.squares.empty() ? 0.125 : 0.25;
  std::vector<float> factors(layout.padded_columns());
  std::mt19937 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): packages must be repeatable.
  for (size_t at = 0; at < weights.size(); ++at) {
    // A column that the sample left idle may matter to other inputs, so it counts as a usual one.
    const double size =
        std::sqrt(squares[at]) * std::pow(weights[at] / std::max(inputs[at], 1.0), power);
    factors[at] = static_cast<float>(random() % 2 == 0 ? size : -size);
  }
  return factors;
}

// The Cholesky factor of the rotated input's moments, as LevelSearch takes it.
std::optional<SymmetricMatrix> FeedbackFor(const InputStatistics& inputs,
                                           std::span<const float> factors, ThreadPool& threads) {
  SymmetricMatrix moments = *inputs.moments;
  const int size = moments.size();
  // Fewer tokens than columns say little about most directions, into which feedback would push all
  // the error. So the correlations count for less, the fewer tokens they come from.
  const auto doubt = static_cast<float>(size) / static_cast<float>(inputs.tokens);
  for (int at = 0; at < size; ++at) moments[at][at] *= 1 + doubt;
  moments.Transform(
      [&](std::span<float> row) {
        std::ranges::transform(row, factors, row.begin(), std::multiplies());
        RotateGroups(row);
      },
      threads);
  double trace = 0;
  for (int at = 0; at < size; ++at) trace += moments[at][at];
  for (int at = 0; at < size; ++at) moments[at][at] += static_cast<float>(kDamping * trace / size);
  if (!moments.FactorByCholesky(SupportedKernelSets().front(), threads)) return std::nullopt;
  for (int row = 0; row < size; ++row) {
    const float diagonal = moments[row][row];
    for (int at = row + 1; at < size; ++at) moments[row][at] /= diagonal;
    moments[row][row] = static_cast<float>(diagonal * diagonal * size / trace);
  }
  return moments;
}

// The inverse of what PanelLayout describes, for `count` rows from `first`.
std::vector<RowFloats> ReadRotated(const Matrix& matrix, std::span<const float> factors, int first,
                                   int count) {
  const size_t columns = matrix.columns();
  const int padded = static_cast<int>(factors.size());
  std::vector<float> inverses(padded), rows(count * columns), row(padded);
  for (int start = 0, size = 0; start < padded; start += size) {
    size = RotatedGroup(padded - start);
    for (int at = start; at < std::min(start + size, matrix.columns()); ++at)
      inverses[at] = 1 / (factors[at] * static_cast<float>(size));
  }
  matrix.ReadRows(first, count, rows.data());
  std::vector<RowFloats> rotated(padded);
  for (int index = 0; index < count; ++index) {
    for (size_t at = 0; at < columns; ++at) row[at] = rows[index * columns + at] * inverses[at];
    std::fill(row.begin() + matrix.columns(), row.end(), 0);
    RotateGroups(row);
    for (int at = 0; at < padded; ++at) rotated[at][index] = row[at];
  }
  return rotated;
}

// False if a scale is not finite.
bool StoreRotated(const PanelLayout& layout, const RoundedRows& rounded, int first, int count,
                  std::byte* out) {
  bool finite = true;
  for (int row = 0; row < count; ++row) {
    for (int group = 0; group < layout.groups(); ++group) {
      finite &= std::isfinite(rounded.scales[group][row]);
      const uint16_t scale = FloatToBfloat(rounded.scales[group][row]);
      std::memcpy(
          out + layout.scales_offset() + layout.ScaleIndex(first + row, group) * sizeof scale,
          &scale, sizeof scale);
    }
  }
  for (int column = 0; column < layout.padded_columns(); ++column) {
    for (int row = 0; row < count; ++row) {
      out[layout.CodeOffset(first + row, column)] |=
          static_cast<std::byte>(rounded.codes[column][row] << layout.CodeShift(column));
      if (!layout.format.residuals) continue;
      out[layout.ResidualOffset(first + row, column)] |=
          static_cast<std::byte>(rounded.residuals[column][row] << column % 4 * 2);
    }
  }
  return finite;
}

}  // namespace

bool PackRotated(const Matrix& matrix, const QuantizedFormat& format, const InputStatistics& given,
                 ThreadPool& threads, std::span<std::byte> out) {
  const PanelLayout layout{format, matrix.rows(), matrix.columns()};
  std::vector<double> squares = ColumnSquares(matrix, threads);
  if (!std::isfinite(std::reduce(squares.begin(), squares.end()))) return false;
  InputStatistics inputs = given;
  if (format.bits == 8) inputs.moments = nullptr;
  const std::vector<float> factors = ColumnFactors(layout, std::move(squares), inputs);
  std::ranges::copy(std::as_bytes(std::span(factors)), &out[layout.factors_offset()]);
  const std::optional<SymmetricMatrix> feedback =
      inputs.moments != nullptr ? FeedbackFor(inputs, factors, threads) : std::nullopt;
  std::atomic<bool> finite = true;
  threads.For(CeilDiv(matrix.rows(), kSearchRows), [&](int task, int /*thread*/) {
    const int first = task * kSearchRows, count = std::min(kSearchRows, matrix.rows() - first);
    const std::vector<RowFloats> weights = ReadRotated(matrix, factors, first, count);
    const SymmetricMatrix* spread = feedback ? &*feedback : nullptr;
    RoundedRows rounded = format.bits == 8 ? RoundToBytes(weights) : SearchLevels(weights, spread);
    if (format.residuals) AddResiduals(weights, spread, rounded);
    if (!StoreRotated(layout, rounded, first, count, out.data())) finite = false;
  });
  return finite;
}

}  // namespace hearth
