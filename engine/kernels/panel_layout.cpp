#include "engine/kernels/panel_layout.h"

#include <algorithm>

namespace hearth {

void QuantizedMatrix::ReadRow(int row, float* out) const {
  const QuantizedFormat& format = layout.format;
  const int mask = (1 << format.bits) - 1;
  for (int group = 0; group < layout.groups(); ++group) {
    const size_t index = layout.ScaleIndex(row, group);
    const float scale = HalfToFloat(scales()[index]);
    const int zero = format.zero_points ? zeros()[index] : format.default_zero();
    const int end = std::min(layout.columns, (group + 1) * format.group);
    for (int column = group * format.group; column < end; ++column) {
      const int code = codes()[layout.CodeOffset(row, column)] >> layout.CodeShift(column) & mask;
      out[column] = static_cast<float>(code - zero) * scale;
    }
  }
}

}  // namespace hearth
