#pragma once

#include "converter/graph/graph.h"

namespace hearth {

enum class Quantization { kAuto, kF32, kQ8, kQ4 };

// Whether a format of `bits` holds the matrix as it is, rather than quantizing it afresh.
bool KeepsIntegers(const Matrix& matrix, int bits);

// Sets the `format` of every matrix that a node reads.
void ChooseFormats(Graph& graph, Quantization quantization);

}  // namespace hearth
