#include <algorithm>
#include <numeric>
#include <tuple>

#include "converter/passes/encoder_passes.h"
#include "converter/passes/symbolic_shapes.h"
#include "engine/generic/ops/op_tables.h"

namespace hearth {
namespace {

Sizes SwapLastTwo(Sizes sizes) {
  std::swap(sizes.end()[-1], sizes.end()[-2]);
  return sizes;
}

class Simplifier {
 public:
  Simplifier(Graph& graph, const OperatorSet& operators)
      : graph_(graph), operators_(operators), shapes_(graph), producers_(Producers(graph)) {}

  bool Run() {
    const std::vector<bool> live = LiveNodes(graph_);
    for (size_t index = 0; index < live.size(); ++index) {
      if (!live[index]) continue;
      Node& node = graph_.nodes[index];
      for (ValueId& id : node.inputs) id = Canonical(id);
      shapes_.Visit(node);
      if (MarkIfConditional(node) || node.outputs.size() != 1 || node.outputs[0] == kNone) continue;
      if (node.op == "Reshape") TransposeDirectly(node);
      replacements_[node.outputs[0]] = Equivalent(node);
    }
    return made_constants_;
  }

 private:
  // Exporters also write each small constant anew wherever it is used.
  ValueId Canonical(ValueId id) {
    constexpr size_t kSmallBytes = 128;
    if (replacements_.contains(id)) id = replacements_[id];
    if (id == kNone || !graph_.values[id].constant) return id;
    const Constant& constant = *graph_.values[id].constant;
    if (constant.bytes.size() > kSmallBytes || constant.load_error || constant.transposed)
      return id;
    const std::vector<std::byte> bytes(constant.bytes.begin(), constant.bytes.end());
    return constants_
        .try_emplace({graph_.values[id].type, constant.type, constant.shape, bytes}, id)
        .first->second;
  }

  // A value in a branch or a loop may never be computed, so it cannot stand in for another.
  bool MarkIfConditional(const Node& node) {
    const auto deciding =
        std::span(node.inputs).first(node.op == op::kMerge ? 1 : node.inputs.size());
    const bool inherits =
        std::ranges::any_of(deciding, [&](ValueId id) { return conditional_.contains(id); });
    if (!inherits && node.op != op::kGate && node.op != op::kWhile) return false;
    for (size_t output = 0; output < node.outputs.size(); ++output) {
      const bool always_given = !inherits && node.op == op::kWhile && output == loop::kRuns;
      if (!always_given && node.outputs[output] != kNone) conditional_.insert(node.outputs[output]);
    }
    return true;
  }

  const Node* ProducerOf(ValueId id, std::string_view op) const {
    const Node* node = std::cmp_less(id, producers_.size()) ? producers_[id] : nullptr;
    return node != nullptr && node->op == op ? node : nullptr;
  }

  // PyTorch's exporter swaps the last two axes of the keys between two reshapes.
  void TransposeDirectly(Node& outer) {
    const Node* swap = ProducerOf(outer.inputs[0], "Transpose");
    if (swap == nullptr || !std::ranges::equal(swap->Ints("perm"), Shape{0, 2, 1})) return;
    const Node* inner = ProducerOf(swap->inputs[0], "Reshape");
    if (inner == nullptr) return;
    const auto x = shapes_.ShapeOf(inner->inputs[0]), flat = shapes_.ShapeOf(inner->outputs[0]);
    if (!x || !flat || x->size() < 2 || flat->size() != 3 ||
        !std::equal(x->end() - 2, x->end(), flat->begin() + 1) ||
        shapes_.ShapeOf(outer.outputs[0]) != SwapLastTwo(*x)) {
      return;
    }
    Shape order(x->size());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order.end()[-1], order.end()[-2]);
    outer.op = "Transpose";
    outer.inputs = {inner->inputs[0]};
    outer.attributes = {{"perm", order}};
  }

  // The earliest value that always equals the node's output, which may be that output itself.
  ValueId Equivalent(const Node& node) {
    const ValueId own = node.outputs[0];
    const Result<CheckedNode> checked = operators_.Check(node);
    if (!checked || !checked->repeatable()) return own;
    const auto shape = shapes_.ShapeOf(own), elements = shapes_.ElementsOf(own);
    if (shape && elements) {
      if (std::ranges::all_of(*elements, &Size::is_number)) return AddConstant(*shape, *elements);
      return sizes_.try_emplace({shape->size(), *elements}, own).first->second;
    }
    if (node.op == "Reshape" && shape && shape == shapes_.ShapeOf(node.inputs[0]))
      return node.inputs[0];
    const bool has_nan = std::ranges::any_of(node.attributes, [](const auto& attribute) {
      return attribute.second != Attribute(attribute.second);
    });
    if (has_nan) return own;  // It could not be ordered among the others.
    return results_.try_emplace({node.op, node.opset, node.inputs, node.attributes}, own)
        .first->second;
  }

  ValueId AddConstant(const Sizes& shape, const Sizes& elements) {
    std::vector<int64_t> numbers;
    for (const Size& element : elements) numbers.push_back(element.number);
    Value value{.type = ElementType::kInt64, .shape = Shape(shape.size(), std::ssize(numbers))};
    value.constant = std::make_shared<const Constant>(
        Constant::Of(value.type, *value.shape, std::move(numbers)));
    made_constants_ = true;
    return graph_.Add(std::move(value));
  }

  Graph& graph_;
  const OperatorSet& operators_;
  SymbolicShapes shapes_;
  std::vector<const Node*> producers_;
  std::map<ValueId, ValueId> replacements_;
  std::set<ValueId> conditional_;
  std::map<std::tuple<ElementType, ElementType, Shape, std::vector<std::byte>>, ValueId> constants_;
  std::map<std::pair<size_t, Sizes>, ValueId> sizes_;  // By rank and elements.
  std::map<std::tuple<std::string, int, std::vector<ValueId>, Attributes>, ValueId> results_;
  bool made_constants_ = false;
};

}  // namespace

bool SimplifyShapes(Graph& graph, const OperatorSet& operators) {
  return Simplifier(graph, operators).Run();
}

}  // namespace hearth
