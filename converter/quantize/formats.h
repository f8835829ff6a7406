#pragma once

#include "converter/graph/graph.h"

namespace hearth {

enum class Quantization { kAuto, kF32, kQ8, kQ4 };

// Whether a format of `bits` holds the matrix as it is, rather than quantizing it afresh.
bool KeepsIntegers(const Matrix& matrix, int bits);

// It keeps the integers of a matrix that has them.
QuantizedFormat EightBitFormat(const Matrix& matrix);

// A narrower one is a table of coefficients more likely than a layer, and saves nothing.
inline bool WorthQuantizing(const Matrix& matrix) {
  return matrix.rows() >= kPanelRows && matrix.columns() >= kBlockColumns;
}

// These set the `format` of every matrix that a node reads: of a fused decoder, and of any other.
void ChooseFormats(Graph& graph, Quantization quantization);
void ChooseGenericFormats(Graph& graph, Quantization quantization);

}  // namespace hearth
