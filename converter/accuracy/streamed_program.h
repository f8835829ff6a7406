// Runs a source graph in float32 without ever holding a whole matrix: a product reads its weights
// from the source's files a few rows at a time.
#pragma once

#include <functional>

#include "converter/graph/graph.h"
#include "engine/generic/generic_program.h"

namespace hearth {

// Called with the rows that a matrix is multiplied by, or the rows looked up in a table.
using ProductObserver = std::function<void(const std::shared_ptr<const Matrix>& matrix,
                                           const Tensor& rows, bool is_table)>;

// Turns the graph's constant weights into matrices. The arguments must outlive the result.
Result<GenericProgram> StreamedProgram(Graph& graph, const OperatorSet& operators,
                                       const OpContext& context, const ProductObserver& observer);

}  // namespace hearth
