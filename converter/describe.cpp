#include "converter/describe.h"

namespace hearth {

DescribedGraph DescribeDecoder(const Graph& graph) {
  DescribedGraph described;
  std::vector<TensorInfo>& tensors = described.description.tensors;
  GraphInfo& out = described.description.graphs.emplace_back(GraphInfo{"decoder"});

  const auto describe = [&](ValueId id) -> ValueInfo {
    const Value& value = graph.values[id];
    if (value.is_input) return {ElementType::kInt32, {kAllRows}};
    if (value.rows) {
      return {ElementType::kFloat32,
              {value.rows->sampled ? kSampledRows : kAllRows, value.rows->width}};
    }
    const Shape shape =
        value.matrix ? Shape{value.matrix->rows(), value.matrix->columns()} : value.constant->shape;
    tensors.push_back(
        {value.name, ElementType::kFloat32, shape, value.matrix != nullptr, value.format});
    described.sources.push_back(id);
    return {ElementType::kFloat32, shape, static_cast<int>(tensors.size()) - 1};
  };
  std::vector<int> numbers(graph.values.size(), kNone);
  const auto number = [&](ValueId id) {
    if (id == kNone) return kNone;
    if (numbers[id] == kNone) {
      numbers[id] = static_cast<int>(out.values.size());
      out.values.push_back(describe(id));
    }
    return numbers[id];
  };

  out.inputs[Role::kTokens] = number(graph.inputs[0]);
  for (const Node& node : graph.nodes) {
    NodeInfo info{.name = node.name, .op = node.op, .attributes = node.attributes};
    for (const ValueId id : node.inputs) info.inputs.push_back(number(id));
    for (const ValueId id : node.outputs) info.outputs.push_back(number(id));
    out.nodes.push_back(std::move(info));
  }
  out.outputs[Role::kLogits] = number(graph.outputs[0]);
  return described;
}

}  // namespace hearth
