// The graph that an exporter would have written. It counts only if `tensors` then finishes without
// an error.
#pragma once

#include "converter/checkpoint/architecture.h"
#include "converter/checkpoint/tensors.h"
#include "converter/graph/graph.h"

namespace hearth::checkpoint {

// With `embeds`, the graph keeps no state, and gives last_hidden_state instead of logits.
Graph DecoderGraph(const Decoder& model, bool embeds, Tensors& tensors);

Graph EncoderGraph(const Encoder& model, Tensors& tensors);

// For one tile. It gives rows of `text_width`.
Graph VisionGraph(const VisionEncoder& model, int text_width, Tensors& tensors);

// The encoder, and the decoder without a past.
std::vector<NamedGraph> TextToTextGraphs(const TextToText& model, Tensors& tensors);

}  // namespace hearth::checkpoint
