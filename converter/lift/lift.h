// Lifting: rewrites a decoder for the fused path, whichever exporter wrote it. docs/architecture.md
// explains how.
#pragma once

#include <optional>
#include <vector>

#include "converter/graph/graph.h"
#include "converter/lift/decoder_inputs.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {

// For a model with no rotary table and no configuration file to say otherwise.
inline constexpr int kDefaultContextLength = 4096;

struct LiftedDecoder {
  // A fused graph. Its inputs are the token ids and, for cross-attention, the encoder output. Its
  // output is the logits.
  Graph graph;
  int context_length;
};

// Removes every output but the logits, and the nodes that only the others needed.
Status KeepOnlyLogits(Graph& graph);

// The graph has been through the earlier passes of Phase::kLift (compile/pipeline.cpp).
// `stated_context` is the context length that the model's files give, if any. `encoder_output` is
// the input that cross-attention reads, with its width declared, or kNone. A failure lists the
// nodes that stand in the way.
tl::expected<LiftedDecoder, std::vector<Problem>> LiftDecoder(Graph graph, DecoderInputs inputs,
                                                              std::optional<int> stated_context,
                                                              const OperatorSet& operators,
                                                              const OpContext& context,
                                                              ValueId encoder_output);

}  // namespace hearth
