#pragma once

#include <vector>

#include "converter/graph/graph.h"
#include "engine/package/description.h"

namespace hearth {

struct DescribedGraph {
  PackageDescription description;  // Its graph and tensors.
  std::vector<ValueId> sources;    // For each tensor, the value that holds its weights.
};

// Of a lifted decoder. Values that no node touches are left out.
DescribedGraph DescribeDecoder(const Graph& graph);

}  // namespace hearth
