#include "converter/checkpoint/graph_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "engine/generic/ops/operator_set.h"

namespace hearth::checkpoint {

Module Module::operator/(std::string_view path) const {
  std::string in_nodes(path);
  // An index stays with its list, as in "layers.0".
  for (size_t at = 0; at + 1 < path.size(); ++at) {
    if (path[at] == '.' && std::isdigit(path[at + 1]) == 0) in_nodes[at] = '/';
  }
  return {fmt::format("{}{}.", tensors, path), fmt::format("{}{}/", nodes, in_nodes)};
}

Graph GraphBuilder::Finish() && {
  graph_.source_nodes = static_cast<int>(graph_.nodes.size());
  return std::move(graph_);
}

ValueId GraphBuilder::Input(std::string name, ElementType type, Shape shape,
                            std::string_view length) {
  Value input{.name = std::move(name), .type = type, .is_input = true};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    input.axis_names.emplace_back(shape[axis] != kOpenDimension ? ""
                                  : axis == 0                   ? "batch_size"
                                                                : length);
  }
  input.shape = std::move(shape);
  return graph_.inputs.emplace_back(graph_.Add(std::move(input)));
}

void GraphBuilder::Output(std::string name, ValueId value) {
  graph_.values[value].name = name;
  graph_.outputs.push_back(value);
  graph_.output_names.push_back(std::move(name));
}

ValueId GraphBuilder::AddConstant(Constant constant) {
  if (constant.name.empty()) constant.name = fmt::format("/constant_{}", graph_.values.size());
  // The graph computes in float32, whatever the checkpoint stores.
  Value value{.name = constant.name, .type = HeldAs(constant.type), .shape = constant.shape};
  value.constant = std::make_shared<const Constant>(std::move(constant));
  return graph_.Add(std::move(value));
}

ValueId GraphBuilder::Weight(const Module& module, std::string_view name, const Shape& shape) {
  const auto [entry, added] = weights_.try_emplace(fmt::format("{}{}", module.tensors, name));
  if (added) entry->second = AddConstant(tensors_.Take(entry->first, shape));
  return entry->second;
}

ValueId GraphBuilder::ChangedWeight(const Module& module, std::string_view name, int size,
                                    const std::function<float(float)>& change) {
  Constant stored = tensors_.Take(fmt::format("{}{}", module.tensors, name), {size});
  if (stored.load_error) return AddConstant(std::move(stored));
  std::vector<float> elements = stored.Floats();
  std::ranges::transform(elements, elements.begin(), change);
  Constant changed = Constant::Of(ElementType::kFloat32, {size}, std::move(elements));
  changed.name = stored.name;
  return AddConstant(std::move(changed));
}

ValueId GraphBuilder::Floats(Shape shape, std::vector<float> elements) {
  return AddConstant(Constant::Of(ElementType::kFloat32, std::move(shape), std::move(elements)));
}

ValueId GraphBuilder::Ints(std::vector<int64_t> elements) {
  Shape shape = {std::ssize(elements)};
  return AddConstant(Constant::Of(ElementType::kInt64, std::move(shape), std::move(elements)));
}

ValueId GraphBuilder::Int(int64_t value) {
  return AddConstant(Constant::Of(ElementType::kInt64, {}, std::vector{value}));
}

std::vector<ValueId> GraphBuilder::EmitSeveral(const Module& module, std::string_view op,
                                               std::vector<ValueId> inputs, size_t outputs,
                                               Attributes attributes) {
  const std::string type(op.substr(op.rfind('.') + 1));
  std::string name = module.nodes + type;
  if (const int earlier = name_counts_[name]++; earlier > 0) name += fmt::format("_{}", earlier);
  std::vector<ValueId> made(outputs);
  for (size_t index = 0; index < outputs; ++index)
    made[index] = graph_.Add({.name = fmt::format("{}/output_{}", name, index)});
  const int origin = static_cast<int>(graph_.nodes.size());
  graph_.nodes.push_back({{std::move(name), std::string(op), std::move(inputs), made,
                           std::move(attributes), type == op ? kNewestOpset : 1},
                          type,
                          origin});
  return made;
}

ValueId GraphBuilder::Emit(const Module& module, std::string_view op, std::vector<ValueId> inputs,
                           Attributes attributes) {
  return EmitSeveral(module, op, std::move(inputs), 1, std::move(attributes))[0];
}

ValueId GraphBuilder::Embed(const Module& module, ValueId ids, int rows, int width) {
  return Emit(module, "Gather", {Weight(module, "weight", {rows, width}), ids});
}

ValueId GraphBuilder::Product(const Module& module, ValueId x, ValueId weights) {
  return Emit(module, "MatMul", {x, AddConstant(graph_.values[weights].constant->Transpose())});
}

ValueId GraphBuilder::Linear(const Module& module, ValueId x, int inputs, int outputs,
                             bool has_bias) {
  const ValueId y = Product(module, x, Weight(module, "weight", {outputs, inputs}));
  return has_bias ? Emit(module, "Add", {y, Weight(module, "bias", {outputs})}) : y;
}

ValueId GraphBuilder::Activate(const Module& module, ValueId x, ActivationKind kind) {
  switch (kind) {
    case ActivationKind::kSilu: return Emit(module, "Swish", {x});
    case ActivationKind::kGelu: return Emit(module, "Gelu", {x});
    case ActivationKind::kTanhGelu: return Emit(module, "Gelu", {x}, {{"approximate", "tanh"}});
    case ActivationKind::kQuickGelu: return Emit(module, "com.microsoft.QuickGelu", {x});
    case ActivationKind::kRelu:
    case ActivationKind::kSquaredRelu: break;
  }
  const ValueId positive = Emit(module, "Relu", {x});
  return kind == ActivationKind::kRelu ? positive : Emit(module, "Mul", {positive, positive});
}

std::vector<ValueId> GraphBuilder::Split(const Module& module, ValueId x,
                                         std::vector<int64_t> widths) {
  const size_t parts = widths.size();
  return EmitSeveral(module, "Split", {x, Ints(std::move(widths))}, parts,
                     {{"axis", IntAttribute(-1)}});
}

ValueId GraphBuilder::Length(const Module& module, ValueId x) {
  return Emit(module, "Gather", {Emit(module, "Shape", {x}), Int(1)});
}

}  // namespace hearth::checkpoint
