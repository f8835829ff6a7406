// Describes how to generate with a language model that could not be lifted. The converter finds
// this out by running the graph: two steps must give the same logits as one longer step.
#pragma once

#include "converter/graph/graph.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {

struct GenericDecoderInfo {
  std::vector<Role> inputs;
  std::vector<Role> outputs;
  int vocabulary_size = 0;
  std::vector<StateInfo> states;  // If empty, each step runs the whole sequence again.
  int step_tokens = 0;            // As in GenerationInfo.
};

// On failure, the error says why the graph cannot generate.
Result<GenericDecoderInfo> FindGenericDecoder(Graph graph, int context_length,
                                              const OperatorSet& operators,
                                              const OpContext& context);

}  // namespace hearth
