// Turns the converter's graph into the description that a package stores.
#pragma once

#include <vector>

#include "converter/graph/graph.h"
#include "engine/package/description.h"

namespace hearth {

struct DescribedGraph {
  GraphInfo graph;
  std::vector<TensorInfo> tensors;
  std::vector<ValueId> sources;  // For each tensor, the value that holds its weights.
};

// Values that no node reads or writes are left out.
DescribedGraph DescribeGraph(const Graph& graph, GraphKind kind);

}  // namespace hearth
