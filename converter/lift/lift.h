// Takes a decoder to the fused path, whichever exporter wrote it. docs/architecture.md says how.
#pragma once

#include <optional>
#include <vector>

#include "converter/graph/graph.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {

// For a model with no rotary table and no configuration file to say otherwise.
inline constexpr int kDefaultContextLength = 4096;

struct LiftedDecoder {
  // Operators on rows, with paged attention. Its inputs are the tokens and any memory, and its
  // output the logits.
  Graph graph;
  int context_length;
};

// `stated_context` is what the model's files give, if anything. A failure lists the nodes that
// stand in the way. `memory` is an input that memory.h is about, with its width declared.
tl::expected<LiftedDecoder, std::vector<Problem>> LiftDecoder(Graph graph,
                                                              std::optional<int> stated_context,
                                                              const OperatorSet& operators,
                                                              const OpContext& context,
                                                              ValueId encoder_output = kNone);

}  // namespace hearth
