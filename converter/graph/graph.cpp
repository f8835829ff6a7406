#include "converter/graph/graph.h"

#include <algorithm>
#include <queue>

#include "engine/generic/ops/op_tables.h"

namespace hearth {
namespace {

// For each node, the values that other nodes must make before it. A loop's start also waits for all
// that its body reads from outside, so that no other node is sorted into the loop.
std::vector<std::vector<ValueId>> AwaitedValues(const Graph& graph) {
  const std::vector<const Node*> producers = Producers(graph);
  std::vector<std::vector<ValueId>> awaited(graph.nodes.size());
  std::vector<size_t> starts;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    std::ranges::copy_if(node.inputs, std::back_inserter(awaited[index]),
                         [&](ValueId id) { return id != kNone && producers[id] != nullptr; });
    if (node.op == op::kWhile) starts.push_back(index);
    if (node.op != op::kRepeat || starts.empty()) continue;
    const size_t start = starts.back();
    starts.pop_back();
    for (size_t inner = start + 1; inner <= index; ++inner) {
      for (const ValueId id : graph.nodes[inner].inputs) {
        const Node* producer = id != kNone ? producers[id] : nullptr;
        if (producer != nullptr && (producer < &graph.nodes[start] || producer > &node))
          awaited[start].push_back(id);
      }
    }
  }
  return awaited;
}

}  // namespace

ValueId Graph::Add(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size()) - 1;
}

Status SortNodes(Graph& graph) {
  const std::vector<std::vector<ValueId>> awaited = AwaitedValues(graph);
  std::vector<std::vector<size_t>> readers(graph.values.size());
  std::vector<int> missing(graph.nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const ValueId id : awaited[index]) {
      readers[id].push_back(index);
      ++missing[index];
    }
    if (missing[index] == 0) ready.push(index);
  }
  std::vector<Node> sorted;
  while (!ready.empty()) {
    sorted.push_back(std::move(graph.nodes[ready.top()]));
    ready.pop();
    for (const ValueId id : sorted.back().outputs) {
      if (id == kNone) continue;
      for (const size_t reader : std::exchange(readers[id], {})) {
        if (--missing[reader] == 0) ready.push(reader);
      }
    }
  }
  for (size_t index = 0; index < missing.size(); ++index) {
    if (missing[index] > 0) {
      return Fail(ErrorCode::kBadFile, "node {} depends on a cycle", graph.nodes[index].name);
    }
  }
  graph.nodes = std::move(sorted);
  return {};
}

Status Verify(const Graph& graph) {
  std::vector<bool> made;
  made.reserve(graph.values.size());
  for (const Value& value : graph.values) {
    made.push_back(value.is_input || value.constant || value.matrix);
  }
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNone && !made[id]) {
        return Fail(ErrorCode::kBadFile, "node {} reads {}, which nothing before it makes",
                    node.name, graph.values[id].name);
      }
    }
    for (const ValueId id : node.outputs) {
      if (id == kNone) continue;
      if (made[id]) {
        return Fail(ErrorCode::kBadFile, "node {} makes {}, which already exists", node.name,
                    graph.values[id].name);
      }
      made[id] = true;
    }
  }
  for (const ValueId id : graph.outputs) {
    if (!made[id]) {
      return Fail(ErrorCode::kBadFile, "nothing makes the output {}", graph.values[id].name);
    }
  }
  return {};
}

std::vector<bool> LiveNodes(const Graph& graph) {
  std::vector<bool> needed(graph.values.size()), live(graph.nodes.size());
  for (const ValueId id : graph.outputs) needed[id] = true;
  for (size_t index = live.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    live[index] = std::any_of(node.outputs.begin(), node.outputs.end(),
                              [&](ValueId id) { return id != kNone && needed[id]; });
    for (const ValueId id : node.inputs) {
      if (live[index] && id != kNone) needed[id] = true;
    }
  }
  return live;
}

std::vector<const Node*> Producers(const Graph& graph) {
  std::vector<const Node*> producers(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      if (id != kNone) producers[id] = &node;
    }
  }
  return producers;
}

void RemoveDeadNodes(Graph& graph) {
  const std::vector<bool> live = LiveNodes(graph);
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (size_t index = 0; index < live.size(); ++index) {
    if (live[index]) graph.nodes.push_back(std::move(nodes[index]));
  }
}

}  // namespace hearth
