#include "converter/network/graph_editor.h"

#include "engine/generic/ops/operator_set.h"

namespace hearth {
namespace {

template <class T>
std::shared_ptr<const Constant> VectorOf(ElementType type, std::vector<T> elements) {
  Shape shape = {std::ssize(elements)};
  return std::make_shared<const Constant>(
      Constant::Of(type, std::move(shape), std::move(elements)));
}

}  // namespace

GraphEditor::GraphEditor(Graph& graph)
    : graph_(graph), live_(LiveNodes(graph)), readers_(graph.values.size()) {
  for (size_t index = 0; index < live_.size(); ++index) {
    for (const ValueId id : graph.nodes[index].inputs) {
      if (live_[index] && id != kNone) ++readers_[id];
    }
  }
  for (const ValueId id : graph.outputs) ++readers_[id];
}

Status GraphEditor::Run(FunctionRef<bool(const Node&)> visit) {
  for (size_t index = 0; index < live_.size(); ++index) {
    Node& node = graph_.nodes[index];
    for (ValueId& id : node.inputs) {
      if (const auto found = replacements_.find(id); found != replacements_.end())
        id = found->second;
    }
    if (!live_[index] || !visit(node)) Add(std::move(node));
  }
  graph_.nodes.assign(std::move_iterator(nodes_.begin()), std::move_iterator(nodes_.end()));
  return Verify(graph_);
}

const Constant* GraphEditor::ConstantOf(ValueId id) const {
  return id != kNone ? value(id).constant.get() : nullptr;
}

const Node* GraphEditor::Producer(ValueId id) const {
  const auto found = producers_.find(id);
  return found != producers_.end() ? found->second : nullptr;
}

const Node* GraphEditor::Producer(ValueId id, std::string_view op) const {
  const Node* node = Producer(id);
  return node != nullptr && node->op == op ? node : nullptr;
}

int GraphEditor::RankOf(ValueId id) const {
  const Value& known = value(id);
  if (known.constant) return static_cast<int>(known.constant->shape.size());
  return known.fixed_rank && known.shape ? static_cast<int>(known.shape->size()) : 0;
}

ValueId GraphEditor::AddConstant(const std::shared_ptr<const Constant>& constant) {
  if (!constant) return kNone;
  const auto [entry, is_new] = constants_.try_emplace(constant.get());
  if (is_new) {
    entry->second = graph_.Add({.name = constant->name,
                                .type = constant->type,
                                .shape = constant->shape,
                                .constant = constant});
  }
  return entry->second;
}

ValueId GraphEditor::AddFloats(std::vector<float> floats) {
  return AddConstant(VectorOf(ElementType::kFloat32, std::move(floats)));
}

ValueId GraphEditor::AddInts(std::vector<int64_t> ints) {
  return AddConstant(VectorOf(ElementType::kInt64, std::move(ints)));
}

ValueId GraphEditor::AddCode(int code) {
  const auto [entry, is_new] = codes_.try_emplace(code);
  if (is_new)
    entry->second =
        AddConstant(VectorOf(ElementType::kUint8, std::vector{static_cast<uint8_t>(code)}));
  return entry->second;
}

ValueId GraphEditor::AddValue(ElementType type, ValueId like) {
  return graph_.Add({.type = type, .shape = value(like).shape, .fixed_rank = RankOf(like) > 0});
}

void GraphEditor::Add(Node node) {
  const Node& added = nodes_.emplace_back(std::move(node));
  for (const ValueId id : added.outputs) {
    if (id != kNone) producers_[id] = &added;
  }
}

ValueId GraphEditor::Define(ValueId output, const Node& origin, std::string_view op,
                            std::vector<ValueId> inputs, Attributes attributes) {
  Add({{origin.name,
        std::string(op),
        std::move(inputs),
        {output},
        std::move(attributes),
        kNewestOpset},
       origin.source_op,
       origin.origin});
  return output;
}

void GraphEditor::Replace(ValueId output, const Node& origin, ValueId replacement) {
  // For an observer, and for the graph's outputs.
  Define(output, origin, "Identity", {replacement});
  replacements_[output] = replacement;
}

}  // namespace hearth
