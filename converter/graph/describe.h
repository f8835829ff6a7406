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

// Values that no node touches are left out.
DescribedGraph DescribeGraph(const Graph& graph, GraphKind kind);

}  // namespace hearth
