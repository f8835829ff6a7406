#include <algorithm>
#include <map>

#include "converter/passes/passes.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

// For each node, whether it must run on every row: it embeds, mixes tokens, or feeds a node that
// does.
std::vector<bool> NeedsAllRows(const Graph& graph) {
  std::vector<bool> nodes(graph.nodes.size());
  std::vector<bool> values(graph.values.size());
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    nodes[index] = op::MixesTokens(node.op) || node.op == op::kCrossAttention ||
                   node.op == op::kEmbed ||
                   std::any_of(node.outputs.begin(), node.outputs.end(),
                               [&](ValueId id) { return values[id]; });
    for (const ValueId id : node.inputs) {
      if (nodes[index] && id != kNone) values[id] = true;
    }
  }
  return nodes;
}

}  // namespace

Status KeepSampledRows(Graph& graph) {
  const std::vector<bool> needs_all = NeedsAllRows(graph);
  std::map<ValueId, ValueId> picked;
  const auto sampled = [&](ValueId id) {
    if (id == kNone || !graph.values[id].rows || graph.values[id].rows->sampled) return id;
    const auto [entry, added] = picked.try_emplace(id);
    if (added) {
      Value value = graph.values[id];
      value.rows->sampled = true;
      entry->second = graph.Add(value);
      graph.nodes.push_back({{value.name, std::string(op::kSampledRows), {id}, {entry->second}}});
    }
    return entry->second;
  };
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (size_t index = 0; index < nodes.size(); ++index) {
    Node& node = nodes[index];
    if (!needs_all[index]) {
      for (ValueId& id : node.inputs) id = sampled(id);
      for (const ValueId id : node.outputs) graph.values[id].rows->sampled = true;
    }
    graph.nodes.push_back(std::move(node));
  }
  for (ValueId& id : graph.outputs) id = sampled(id);
  return Verify(graph);
}

}  // namespace hearth
