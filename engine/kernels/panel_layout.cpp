#include "engine/kernels/panel_layout.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>

namespace hearth {
namespace {

using Quad = std::array<float, 4>;

// For each byte of residuals, what it adds to its four codes.
constexpr std::array<Quad, 256> kResiduals = [] {
  std::array<Quad, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int i = 0; i < 4; ++i) table[byte][i] = (static_cast<float>(byte >> 2 * i & 3) - 1.5f) / 4;
  }
  return table;
}();

int CodeAt(const QuantizedMatrix& matrix, int row, int column) {
  const PanelLayout& layout = matrix.layout;
  return matrix.codes()[layout.CodeOffset(row, column)] >> layout.CodeShift(column) &
         ((1 << layout.format.bits) - 1);
}

float ResidualAt(const QuantizedMatrix& matrix, int row, int column) {
  return kResiduals[matrix.codes()[matrix.layout.ResidualOffset(row, column)]][column % 4];
}

void ReadRotatedRow(const QuantizedMatrix& matrix, int row, float* out) {
  const PanelLayout& layout = matrix.layout;
  std::array<float, kMaxGroup> levels;
  for (int group = 0, start = 0; start < layout.columns; ++group) {
    const int size = RotatedGroup(layout.padded_columns() - start);
    for (int at = 0; at < size; ++at) {
      const int code = CodeAt(matrix, row, start + at);
      levels[at] = static_cast<float>(layout.format.bits == 4 ? kLevels[code] : code - 128);
      if (layout.format.residuals)
        levels[at] += ResidualAt(matrix, row, start + at) * 4 * kResidualStep;
    }
    RotateGroups(std::span(levels).first(size));
    const float scale = BfloatToFloat(matrix.scales()[layout.ScaleIndex(row, group)]);
    for (int at = 0; at < std::min(size, layout.columns - start); ++at)
      out[start + at] = levels[at] * scale * matrix.column_factors()[start + at] * matrix.factor;
    start += size;
  }
}

}  // namespace

void RotateGroups(std::span<float> row) {
  for (int start = 0, size = 0; start < std::ssize(row); start += size) {
    size = RotatedGroup(static_cast<int>(row.size()) - start);
    for (int distance = 1; distance < size; distance *= 2) {
      for (float* a = &row[start]; a < &row[start] + size; a += 2 * distance) {
        for (int at = 0; at < distance; ++at) {
          const float x = a[at], y = a[at + distance];
          a[at] = x + y;
          a[at + distance] = x - y;
        }
      }
    }
  }
}

void QuantizedMatrix::ReadRow(int row, float* out) const {
  const QuantizedFormat& format = layout.format;
  if (format.rotated) return ReadRotatedRow(*this, row, out);
  const uint8_t* row_codes = codes() + layout.CodeOffset(row, 0);
  for (int group = 0; group < layout.groups(); ++group) {
    const size_t index = layout.ScaleIndex(row, group);
    const float scale = HalfToFloat(scales()[index]) * factor;
    const int zero = format.zero_points ? zeros()[index] : format.default_zero();
    const int end = std::min(layout.columns, (group + 1) * format.group);
    int column = group * format.group;
    // Embedding tables have bytes, which are read four at a time.
    for (; format.bits == 8 && column + 4 <= end; column += 4) {
      std::array<uint8_t, 4> quad;
      std::memcpy(quad.data(), row_codes + column * kPanelRows, quad.size());
      for (int at = 0; at < 4; ++at) out[column + at] = static_cast<float>(quad[at] - zero) * scale;
    }
    for (; column < end; ++column) {
      const int code = CodeAt(*this, row, column);
      const float residual = format.residuals ? ResidualAt(*this, row, column) : 0;
      out[column] = (static_cast<float>(code - zero) + residual) * scale;
    }
  }
}

void QuantizedMatrix::TransformInput(const float* input, float* out) const {
  const std::span row(out, layout.padded_columns());
  std::fill(std::copy_n(input, layout.columns, row.begin()), row.end(), 0);
  if (!layout.format.rotated) return;
  std::transform(row.begin(), row.end(), column_factors(), row.begin(), std::multiplies());
  RotateGroups(row);
}

float QuantizedMatrix::ResidualProduct(int row, const float* input) const {
  const bool rotated = layout.format.rotated;
  const int columns = layout.padded_columns();
  const uint8_t* residuals = codes() + layout.ResidualOffset(row, 0);
  const Half* scale = scales() + layout.ScaleIndex(row, 0);
  float total = 0;
  for (int column = 0; column < columns; scale += kPanelRows) {
    const int end = column + (rotated ? RotatedGroup(columns - column) : kBlockColumns);
    // Several sums, so that none waits for the last addition.
    std::array<float, 16> sums{};
    for (; column < end; column += sums.size()) {
      for (int at = 0; at < std::ssize(sums); at += 4) {
        const Quad& quad = kResiduals[residuals[(column + at) / 4]];
        for (int i = 0; i < 4; ++i) sums[at + i] += quad[i] * input[column + at + i];
      }
    }
    total += std::reduce(sums.begin(), sums.end()) *
             (rotated ? BfloatToFloat(*scale) * 4 * kResidualStep : HalfToFloat(*scale));
  }
  return total * factor;
}

}  // namespace hearth
