// Passes that let nodes share a matrix or an input.
#include <algorithm>
#include <map>

#include "converter/passes/passes.h"
#include "engine/package/fused_op_names.h"

namespace hearth {

Status ShareMatrices(Graph& graph) {
  // Only matrices whose size and first row agree are compared in full.
  std::map<std::pair<int, std::string>, std::vector<ValueId>> candidates;
  for (Node& node : graph.nodes) {
    for (ValueId& id : node.inputs) {
      if (id == kNone || !graph.values[id].matrix) continue;
      const Matrix& matrix = *graph.values[id].matrix;
      std::vector<float> row(matrix.columns());
      matrix.ReadRows(0, 1, row.data());
      const std::string_view bytes(reinterpret_cast<const char*>(row.data()),
                                   row.size() * sizeof(float));
      auto& alike =
          candidates[{matrix.rows(), matrix.absent() ? matrix.name() : std::string(bytes)}];
      const auto same = std::find_if(alike.begin(), alike.end(), [&](ValueId other) {
        return matrix.SameWeights(*graph.values[other].matrix);
      });
      if (same == alike.end()) {
        alike.push_back(id);
      } else {
        // The stricter of the two holds for both.
        if (matrix.float_activations() && !graph.values[*same].matrix->float_activations())
          graph.values[*same].matrix = graph.values[id].matrix;
        id = *same;
      }
    }
  }
  return Verify(graph);
}

Status MergeProducts(Graph& graph) {
  std::map<ValueId, size_t> merged;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.op == op::kLinear) {
      const ValueId weights = node.inputs[1];
      const auto [entry, first] = merged.try_emplace(node.inputs[0], graph.nodes.size());
      if (!first) {
        graph.nodes[entry->second].inputs.push_back(weights);
        graph.nodes[entry->second].outputs.push_back(node.outputs[0]);
        continue;
      }
    }
    graph.nodes.push_back(std::move(node));
  }
  return Verify(graph);
}

}  // namespace hearth
