// Finds a decoder's KV cache by data flow, and the inputs and outputs that go with it.
#pragma once

#include <vector>

#include "converter/graph/graph.h"

namespace hearth {

// One tensor of the KV cache: a 4-D input that an attention or a Concat extends into an output.
struct KvState {
  const Node* node;
  ValueId past;
  ValueId present;
};

std::vector<KvState> FindKvState(const Graph& graph);

// Returns the index of the output named "logits", or else of the first that is not the KV cache.
Result<size_t> FindLogits(const Graph& graph);

// Whether an output of `width` values per token can be logits, given the number of rows in the
// embedding table.
inline bool FitsVocabulary(int64_t width, int64_t table_rows) {
  // A table may be padded, or have a few tokens that are never generated.
  return width <= table_rows && width >= table_rows - table_rows / 10;
}

// Whether `input` is the bool that makes a merged decoder take its branch with a KV cache.
bool ChoosesCachedBranch(const Value& input);

// Whether the node is a convolution or a linear attention that may take a state and give the next.
inline bool KeepsState(const Node& node) {
  return node.op.ends_with("LinearAttention") || node.op.ends_with("CausalConvWithState");
}

}  // namespace hearth
