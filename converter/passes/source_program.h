#pragma once

#include "converter/graph/graph.h"
#include "engine/generic/generic_program.h"

namespace hearth {

// Runs a graph that is in no package. Each weight is widened to float32 for its node alone, so that
// a large model fits. The arguments must outlast it.
Result<GenericProgram> SourceProgram(const Graph& graph, const OperatorSet& operators,
                                     const OpContext& context);

// Float panels. Without `filled`, it has only its size.
Result<Tensor> AsPackedTensor(const Matrix& matrix, bool filled, const OpContext& context);

// Whether it rounds its own values, to half floats or to bytes.
bool RoundsValues(const Graph& graph);

}  // namespace hearth
