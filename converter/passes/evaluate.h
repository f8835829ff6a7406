// Runs a graph as far as it can without its inputs' elements, on the operators that will run it.
// That checks each node, infers types and shapes, and folds what is the same for every input.
#pragma once

#include <string>
#include <vector>

#include "converter/graph/graph.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {

struct Evaluation {
  std::vector<Problem> problems;
  // What fails only with the sizes that were assumed for open dimensions, or in a branch.
  std::vector<Problem> doubts;
};

Evaluation Evaluate(Graph& graph, const OperatorSet& operators, const OpContext& context);

}  // namespace hearth
