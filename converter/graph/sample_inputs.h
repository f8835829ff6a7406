// Inputs that a graph is likely to take, for inferring shapes and for `--verify`.
#pragma once

#include <map>

#include "converter/graph/graph.h"

namespace hearth {

// Long enough to survive the five halvings of an image classifier.
inline constexpr int64_t kSampleLength = 32;

// Of an integer input.
struct InputUses {
  int64_t table_rows = 0;  // Of the smallest table that it indexes.
  bool mask = false;
  bool positions = false;
  bool keeps_logits = false;  // It says how many rows get logits, and 0 means all.
};

InputUses UsesOf(const Graph& graph, ValueId input);

// What a decoder takes the input for. kNamed if that is unknown.
Role RoleOf(const Graph& graph, ValueId input);

// For each input whose rank is declared. An open first axis is a batch of one, a decoder's past is
// empty, and any other open axis has `length`.
std::map<ValueId, Shape> SampleShapes(const Graph& graph, int64_t length = kSampleLength);

// Integers are positions, or ids if they index a table, and else ones, as a mask is.
SampleRule SampleRuleFor(const Graph& graph, ValueId input, const Shape& shape);

}  // namespace hearth
