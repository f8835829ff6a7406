#include "engine/kernels/panel_layout.h"

#include <algorithm>
#include <array>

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

}  // namespace

void QuantizedMatrix::ReadRow(int row, float* out) const {
  const QuantizedFormat& format = layout.format;
  const int mask = (1 << format.bits) - 1;
  for (int group = 0; group < layout.groups(); ++group) {
    const size_t index = layout.ScaleIndex(row, group);
    const float scale = HalfToFloat(scales()[index]) * factor;
    const int zero = format.zero_points ? zeros()[index] : format.default_zero();
    const int end = std::min(layout.columns, (group + 1) * format.group);
    for (int column = group * format.group; column < end; ++column) {
      const int code = codes()[layout.CodeOffset(row, column)] >> layout.CodeShift(column) & mask;
      const float residual =
          format.residuals ? kResiduals[codes()[layout.ResidualOffset(row, column)]][column % 4]
                           : 0;
      out[column] = (static_cast<float>(code - zero) + residual) * scale;
    }
  }
}

float QuantizedMatrix::ResidualProduct(int row, const float* input) const {
  const uint8_t* residuals = codes() + layout.ResidualOffset(row, 0);
  const Half* scale = scales() + layout.ScaleIndex(row, 0);
  float total = 0;
  for (int start = 0; start < layout.columns; start += kBlockColumns, scale += kPanelRows) {
    const int end = std::min(start + kBlockColumns, layout.columns);
    Quad sums{};
    int column = start;
    for (; column + 4 <= end; column += 4) {
      for (int i = 0; i < 4; ++i)
        sums[i] += kResiduals[residuals[column / 4]][i] * input[column + i];
    }
    for (; column < end; ++column) {
      sums[0] += kResiduals[residuals[column / 4]][column % 4] * input[column];
    }
    total += (sums[0] + sums[1] + (sums[2] + sums[3])) * HalfToFloat(*scale);
  }
  return total * factor;
}

}  // namespace hearth
