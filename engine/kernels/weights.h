#pragma once

#include <cstddef>
#include <optional>

#include "engine/kernels/panel_layout.h"

namespace hearth {

class TensorCheck;

// A weight matrix, with a row for each output or token, in float or quantized panels. Float panels
// are laid out as [panel][column][row of the panel], and the last is padded with zeros.
struct Weights {
  int rows = 0;
  int columns = 0;
  const float* floats = nullptr;
  std::optional<QuantizedMatrix> quantized;
  // Set if the matrix is in a package, whose file may be damaged.
  const TensorCheck* check = nullptr;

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
