// Runs a graph as far as is possible from its inputs' shapes alone, with the generic path's
// operators. This checks each node, infers types and shapes, and folds constants.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "converter/graph/graph.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {

struct Evaluation {
  std::vector<Problem> problems;
  // Failures that occur only with the sizes assumed for open dimensions, or inside a branch.
  std::vector<Problem> possible_problems;
};

// The values in `unfolded` stay the outputs of their nodes, even if they could be folded.
Evaluation Evaluate(Graph& graph, const OperatorSet& operators, const OpContext& context,
                    const std::set<ValueId>& unfolded = {});

}  // namespace hearth
