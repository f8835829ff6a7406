// A decoder's keys and values, found by data flow.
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

}  // namespace hearth
