// Runs a graph of the converter directly, without writing a package.
#pragma once

#include "converter/graph/graph.h"
#include "engine/generic/generic_program.h"

namespace hearth {

// Each weight is converted to float32 only while its node runs, so that a large model fits in
// memory. The arguments must outlive the result.
Result<GenericProgram> SourceProgram(const Graph& graph, const OperatorSet& operators,
                                     const OpContext& context);

// Returns the matrix as float32 panels. If `filled` is false, the tensor has only its size.
Result<Tensor> AsPackedTensor(const Matrix& matrix, bool filled, const OpContext& context);

// Whether the graph itself rounds intermediate values, to half floats or to 8 bits.
bool RoundsValues(const Graph& graph);

}  // namespace hearth
