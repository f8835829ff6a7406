#include "converter/quantize/scale_range.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "converter/quantize/formats.h"
#include "engine/matmul/matrix_attributes.h"

namespace hearth {
namespace {

// Rows read at a time. In a transposed source, that reads whole cache lines.
constexpr int kTaskRows = 4 * kPanelRows;
// Where the largest scale is moved to. The search may find a somewhat larger one.
constexpr int kTopExponent = 13;
// Float16 rounds a scale of this size by 2^-8, which clips a block by less than an 8-bit step.
constexpr float kLeastSearchedScale = 0x1p-17f;

struct ScaleRange {
  float largest = 0;
  bool underflows = false;
};

void AddKeptScales(const Matrix& matrix, int first, int count, ScaleRange& range) {
  for (int row = first; row < first + count; ++row) {
    for (int group = 0; group < matrix.groups(); ++group) {
      const float scale = std::abs(matrix.Scale(row, group));
      range.largest = std::max(range.largest, scale);
      range.underflows |= std::abs(HalfToFloat(FloatToHalf(scale)) - scale) > scale * 0x1p-11f;
    }
  }
}

void AddSearchedScales(std::span<const float> row, int bits, ScaleRange& range) {
  for (size_t start = 0; start < row.size(); start += kBlockColumns) {
    // Magnitudes order as their bits do, and a maximum of integers vectorizes.
    int32_t largest = 0;
    for (const float weight :
         row.subspan(start, std::min<size_t>(kBlockColumns, row.size() - start))) {
      largest = std::max(largest, std::bit_cast<int32_t>(weight) & INT32_MAX);
    }
    const float scale = std::bit_cast<float>(largest) / static_cast<float>(1 << (bits - 1));
    range.largest = std::max(range.largest, scale);
    range.underflows |= scale > 0 && scale < kLeastSearchedScale;
  }
}

}  // namespace

int ChooseScaleExponent(const Matrix& matrix, const QuantizedFormat& format, ThreadPool& threads) {
  if (format.rotated) return 0;  // Its scales have the range of float32.
  std::vector<ScaleRange> ranges(threads.threads());
  std::vector<std::vector<float>> rows(threads.threads());
  const size_t columns = matrix.columns();
  threads.For(CeilDiv(matrix.rows(), kTaskRows), [&](int task, int thread) {
    const int first = task * kTaskRows, count = std::min(kTaskRows, matrix.rows() - first);
    ScaleRange range = ranges[thread];
    if (KeepsIntegers(matrix, format.bits)) {
      AddKeptScales(matrix, first, count, range);
    } else {
      rows[thread].resize(count * columns);
      matrix.ReadRows(first, count, rows[thread].data());
      for (int row = 0; row < count; ++row) {
        AddSearchedScales(std::span(rows[thread]).subspan(row * columns, columns), format.bits,
                          range);
      }
    }
    ranges[thread] = range;
  });
  const float largest = std::ranges::max(ranges, {}, &ScaleRange::largest).largest;
  const bool fits =
      largest < kLargestHalf / 2 && std::ranges::none_of(ranges, &ScaleRange::underflows);
  // Packing refuses weights that are not finite.
  if (fits || !std::isfinite(largest)) return 0;
  return std::clamp(std::ilogb(largest) - kTopExponent, -kMaxScaleExponent, kMaxScaleExponent);
}

}  // namespace hearth
