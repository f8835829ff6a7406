#include "converter/graph/graph.h"

#include <algorithm>

namespace hearth {
namespace {

template <class T>
const T* Find(const Attributes& attributes, std::string_view name) {
  const auto found = attributes.find(name);
  return found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
}

}  // namespace

std::span<const int64_t> Node::Ints(std::string_view attribute) const {
  const auto* ints = Find<std::vector<int64_t>>(attributes, attribute);
  return ints != nullptr ? *ints : std::span<const int64_t>();
}

int64_t Node::Int(std::string_view attribute, int64_t fallback) const {
  const auto ints = Ints(attribute);
  return ints.empty() ? fallback : ints[0];
}

float Node::Float(std::string_view attribute, float fallback) const {
  const auto* floats = Find<std::vector<float>>(attributes, attribute);
  return floats == nullptr || floats->empty() ? fallback : floats->front();
}

std::string_view Node::Text(std::string_view attribute, std::string_view fallback) const {
  const auto* text = Find<std::string>(attributes, attribute);
  return text != nullptr ? *text : fallback;
}

ValueId Graph::Add(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size()) - 1;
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

void RemoveDeadNodes(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId id : graph.outputs) needed[id] = true;
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::none_of(node->outputs.begin(), node->outputs.end(),
                     [&](ValueId id) { return id != kNone && needed[id]; })) {
      continue;
    }
    for (const ValueId id : node->inputs) {
      if (id != kNone) needed[id] = true;
    }
    kept.push_back(std::move(*node));
  }
  std::reverse(kept.begin(), kept.end());
  graph.nodes = std::move(kept);
}

}  // namespace hearth
