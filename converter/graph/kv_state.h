// A decoder's keys and values, found by data flow, and the ports that go with them.
#pragma once

#include <vector>

#include "converter/graph/graph.h"

namespace hearth {

// An input of four axes that an attention or a Concat extends into an output.
struct KvState {
  const Node* node;
  ValueId past;
  ValueId present;
};

std::vector<KvState> FindKvState(const Graph& graph);

// Which output is the logits: that of this name, or else the first that is not the cache.
Result<size_t> FindLogits(const Graph& graph);

// Whether `width` values for a token can be logits, given the rows of the table that embeds it.
inline bool FitsVocabulary(int64_t width, int64_t table_rows) {
  // A table may be padded, or have a few tokens that are never generated.
  return width <= table_rows && width >= table_rows - table_rows / 10;
}

// Whether an input is the bool by which a merged decoder chooses its graph with a past.
bool ChoosesCachedBranch(const Value& input);

}  // namespace hearth
