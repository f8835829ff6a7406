// How a language model that could not be lifted generates. That is found by running it: a graph
// generates if two steps give the logits that one longer step does.
#pragma once

#include "converter/graph/graph.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {

struct GenericDecoderInfo {
  std::vector<Role> inputs;
  std::vector<Role> outputs;
  int vocabulary_size = 0;
  std::vector<StateInfo> states;  // Without any, each step runs the whole sequence again.
};

// A failure says why the graph does not generate.
Result<GenericDecoderInfo> FindGenericDecoder(Graph graph, int context_length,
                                              const OperatorSet& operators,
                                              const OpContext& context);

}  // namespace hearth
