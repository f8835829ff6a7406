#include "converter/graph/describe.h"

#include "engine/package/fused_op_names.h"

namespace hearth {

DescribedGraph DescribeGraph(const Graph& graph, GraphKind kind) {
  const bool rows = kind == GraphKind::kFused;
  DescribedGraph described{{.kind = kind}};
  std::vector<TensorInfo>& tensors = described.tensors;
  GraphInfo& out = described.graph;

  const auto describe = [&](ValueId id) -> ValueInfo {
    const Value& value = graph.values[id];
    if (value.is_input && !value.rows)
      return rows ? ValueInfo{ElementType::kInt32, Shape{kAllRows}}
                  : ValueInfo{value.type, value.shape};
    if (value.rows) {
      return {ElementType::kFloat32,
              Shape{value.rows->sampled ? kSampledRows : kAllRows, value.rows->width}};
    }
    if (!value.matrix && !value.constant) return {value.type};
    const Shape shape =
        value.matrix ? Shape{value.matrix->rows(), value.matrix->columns()} : value.constant->shape;
    const ElementType type = rows || value.matrix ? ElementType::kFloat32 : value.type;
    tensors.push_back({value.name, HeldAs(type), shape, value.matrix != nullptr, value.format});
    described.sources.push_back(id);
    return {type, shape, static_cast<int>(tensors.size()) - 1};
  };
  std::vector<int> numbers(graph.values.size(), kNone);
  const auto number = [&](ValueId id) {
    if (id == kNone) return kNone;
    if (numbers[id] == kNone) {
      numbers[id] = static_cast<int>(out.values.size());
      out.values.emplace_back(describe(id)).name = graph.values[id].name;
    }
    return numbers[id];
  };

  for (const ValueId id : graph.inputs) {
    const Role role = graph.values[id].rows ? Role::kEncoderOutput
                      : rows                ? Role::kTokens
                                            : Role::kNamed;
    out.inputs.push_back({role, number(id), graph.values[id].name});
  }
  for (const NodeInfo& node : graph.nodes) {
    NodeInfo& info = out.nodes.emplace_back(node);
    for (ValueId& id : info.inputs) id = number(id);
    // Only an adapter needs this, and only of a product.
    for (size_t input = 1; node.op == op::kLinear && input < node.inputs.size(); ++input)
      tensors[out.values[info.inputs[input]].tensor].first_row =
          graph.values[node.inputs[input]].matrix->first_row();
    for (ValueId& id : info.outputs) id = number(id);
  }
  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    const bool is_logits = rows && out.inputs[0].role == Role::kTokens;
    out.outputs.push_back({is_logits ? Role::kLogits : Role::kNamed, number(graph.outputs[index]),
                           graph.output_names[index]});
  }
  return described;
}

}  // namespace hearth
