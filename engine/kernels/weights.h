#pragma once

#include <cstddef>
#include <optional>

#include "engine/kernels/panel_layout.h"

namespace hearth {

class TensorCheck;

// A weight matrix, with a row for each output or token, in either of the kernels' layouts. Float
// panels lie as [panel][column][row of the panel], and the last is padded with zeros.
struct Weights {
  int rows = 0;
  int columns = 0;
  const float* floats = nullptr;
  std::optional<QuantizedMatrix> quantized;
  const TensorCheck* check = nullptr;  // Set if it lies in a package, which may be damaged.

  size_t FloatIndex(int row, int column) const {
    return (static_cast<size_t>(row / kPanelRows) * columns + column) * kPanelRows +
           row % kPanelRows;
  }
  size_t float_bytes() const { return FloatIndex(RoundUp(rows, kPanelRows), 0) * sizeof(float); }

  // Writes `columns` floats.
  void ReadRow(int row, float* out) const {
    if (quantized) return quantized->ReadRow(row, out);
    for (int column = 0; column < columns; ++column) out[column] = floats[FloatIndex(row, column)];
  }
};

}  // namespace hearth
