// Inputs that a graph is likely to take, for inferring shapes and for `--verify`.
#pragma once

#include <map>

#include "converter/graph/graph.h"

namespace hearth {

// Long enough to survive the five halvings of an image classifier.
inline constexpr int64_t kSampleLength = 32;

// How a graph uses one of its integer inputs.
struct InputUses {
  int64_t table_rows = 0;  // The row count of the smallest table that the input indexes, or 0.
  bool mask = false;
  bool positions = false;
  bool keeps_logits = false;  // The input says how many rows get logits; 0 means all.
};

InputUses UsesOf(const Graph& graph, ValueId input);

// Whether an input indexes a table.
bool TakesTokens(const Graph& graph);

// The input's role in a decoder, or kNamed if that is unknown.
Role RoleOf(const Graph& graph, ValueId input);

// Sets each input's `guessed_shape`, while the graph's convolutions are still ONNX's.
void GuessOpenSizes(Graph& graph);

// Returns a shape for each input whose rank is declared. An open first axis is a batch of one, a
// decoder's KV cache is empty, a picture or a recording has a usual size, and any other open axis
// has `length`.
std::map<ValueId, Shape> SampleShapes(const Graph& graph, int64_t length = kSampleLength);

// An integer input is filled with positions if it holds those, with ids if it indexes a table, and
// otherwise with ones, which suit a mask.
SampleRule SampleRuleFor(const Graph& graph, ValueId input, const Shape& shape);

}  // namespace hearth
