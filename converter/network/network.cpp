#include "converter/network/network.h"

#include <algorithm>

#include "engine/generic/ops/network_ops.h"

namespace hearth {
namespace {

// Of the dead nodes, an observer needs only those behind a named value that depends on an input.
// The others would keep the source's weights in the package.
void RemoveUnobservedNodes(Graph& graph) {
  std::vector<bool> varies(graph.values.size());
  for (const ValueId id : graph.inputs) varies[id] = true;
  const std::vector<ValueId> outputs = graph.outputs;
  for (const Node& node : graph.nodes) {
    if (std::ranges::none_of(node.inputs, [&](ValueId id) { return id != kNone && varies[id]; }))
      continue;
    for (const ValueId id : node.outputs) {
      if (id == kNone) continue;
      varies[id] = true;
      if (!graph.values[id].name.empty()) graph.outputs.push_back(id);
    }
  }
  RemoveDeadNodes(graph);
  graph.outputs = outputs;
}

}  // namespace

Status CompileNetwork(Graph& graph, const OperatorSet& operators, const OpContext& context,
                      WeightCache& cache) {
  const size_t values = graph.values.size();
  HEARTH_TRY(UseIntegers(graph, operators, context, cache));
  HEARTH_TRY(LowerConvolutions(graph, cache));
  if (graph.values.size() == values) return {};
  if (std::ranges::count(graph.nodes, op::kChannelsFirst, &Node::op) > 0)
    HEARTH_TRY(MoveChannels(graph, context));
  HEARTH_TRY(FuseEpilogues(graph));
  RemoveUnobservedNodes(graph);
  return {};
}

}  // namespace hearth
