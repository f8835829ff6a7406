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

// Whether an input is the bool by which a merged decoder chooses its graph with a past.
bool ChoosesCachedBranch(const Value& input);

}  // namespace hearth
