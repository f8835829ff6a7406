// Chooses the format in which each weight matrix is stored.
#pragma once

#include "converter/graph/graph.h"

namespace hearth {

enum class Quantization { kAuto, kF32, kQ8, kQ4 };

// Whether a format of `bits` bits holds the matrix's own integers, with no need to requantize.
bool KeepsIntegers(const Matrix& matrix, int bits);

// The format of 8 bits that takes the place of `narrow`. An already quantized matrix keeps its
// integers.
QuantizedFormat EightBitFormat(const Matrix& matrix, const QuantizedFormat& narrow);

// The nearest format whose products do not round their activations.
QuantizedFormat WithFloatActivations(const QuantizedFormat& format);

// A smaller matrix is more likely a table of coefficients than a layer, and quantizing it saves
// nothing.
inline bool WorthQuantizing(const Matrix& matrix) {
  return matrix.rows() >= kPanelRows && matrix.columns() >= kBlockColumns;
}

// Both set the `format` of every matrix that a node reads: ChooseFormats in a fused graph, and
// ChooseGenericFormats in a generic one.
void ChooseFormats(Graph& graph, Quantization quantization);
void ChooseGenericFormats(Graph& graph, Quantization quantization);

}  // namespace hearth
