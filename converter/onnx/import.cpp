#include "converter/onnx/import.h"

#include <algorithm>

#include "converter/graph/sample_inputs.h"
#include "converter/onnx/importer.h"
#include "engine/generic/ops/attention.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {
namespace {

// Real exports nest a few deep. The largest, with their experts unrolled, have 100,000 nodes.
constexpr int kMaxNesting = 64;
constexpr int kMaxNodes = 500'000;
// Functions multiply their names and attributes as they do their nodes.
constexpr size_t kMaxCopiedBytes = size_t{1} << 29;

// Exporters give these operators a body, for runtimes that lack them. The body hides the state.
bool IsPreferredToItsBody(std::string_view op) {
  return op == "com.microsoft.CausalConvWithState" || op == "com.microsoft.LinearAttention";
}

}  // namespace

Result<Graph> Importer::Import() {
  const onnx::GraphProto& source = file_->graph();
  const SourceAttributes none;
  Scope scope{file_->opsets(), none};
  HEARTH_TRY(AddInitializers(source, scope));
  for (const onnx::ValueInfoProto& input : source.input()) HEARTH_TRY(AddInput(input, scope));
  for (const onnx::NodeProto& node : source.node()) HEARTH_TRY(AddNode(node, scope));
  for (const onnx::ValueInfoProto& output : source.output()) {
    if (output.name().empty()) continue;
    if (output.type().has_sequence_type()) {
      return Fail(ErrorCode::kUnsupported, "output {} is a sequence, which is not implemented",
                  output.name());
    }
    graph_.outputs.push_back(Find(output.name(), scope));
    graph_.output_names.push_back(output.name());
  }
  if (graph_.outputs.empty()) return Fail(ErrorCode::kBadFile, "the graph has no outputs");
  HEARTH_TRY(SortNodes(graph_));
  HEARTH_TRY(Verify(graph_));
  GuessOpenSizes(graph_);
  graph_.files = weights_.OpenedFiles();
  return std::move(graph_);
}

ValueId Importer::Declare(const std::string& name, Scope& scope) {
  if (name.empty()) return kNone;
  const auto [entry, added] = scope.ids.try_emplace(name);
  if (added) {
    copied_bytes_ += sizeof(Value) + scope.prefix.size() + name.size();
    entry->second = graph_.Add({.name = scope.prefix + name});
  }
  return entry->second;
}

ValueId Importer::Find(const std::string& name, Scope& scope) {
  if (scope.outer == nullptr || name.empty() || scope.ids.contains(name))
    return Declare(name, scope);
  Node gate = scope.gate;
  gate.inputs.push_back(Find(name, *scope.outer));
  gate.outputs = {Declare(name, scope)};
  return graph_.nodes.emplace_back(std::move(gate)).outputs[0];
}

Status Importer::SetConstant(ValueId id, ElementType type, Constant constant) {
  if (id == kNone) return Fail(ErrorCode::kBadFile, "a weight has no name");
  Value& value = graph_.values[id];
  constant.name = value.name;
  value.type = type;
  value.shape = constant.shape;
  value.constant = std::make_shared<const Constant>(std::move(constant));
  return {};
}

Status Importer::SetConstant(ValueId id, const onnx::TensorProto& tensor, bool initializer) {
  return SetConstant(id, static_cast<ElementType>(tensor.data_type()),
                     weights_.Load(tensor, file_, initializer));
}

Status Importer::AddInitializers(const onnx::GraphProto& source, Scope& scope) {
  for (const onnx::SparseTensorProto& tensor : source.sparse_initializer()) {
    HEARTH_TRY(SetConstant(
        Declare(tensor.values().name(), scope), ElementType::kUndefined,
        {.load_error = Error{ErrorCode::kUnsupported, "sparse tensors are not implemented"}}));
  }
  for (const onnx::TensorProto& tensor : source.initializer()) {
    HEARTH_TRY(SetConstant(Declare(tensor.name(), scope), tensor, true));
  }
  return {};
}

Status Importer::AddInput(const onnx::ValueInfoProto& input, Scope& scope) {
  const ValueId id = Declare(input.name(), scope);
  // Old files list their initializers among the inputs.
  if (id == kNone || graph_.values[id].constant || graph_.values[id].is_input) return {};
  Value& value = graph_.values[id];
  const auto& declared = input.type().tensor_type();
  value.type = static_cast<ElementType>(declared.elem_type());
  if (declared.has_shape()) value.shape.emplace();
  for (const auto& size : declared.shape().dim()) {
    value.axis_names.push_back(size.dim_param());
    value.shape->push_back(size.has_dim_value() && size.dim_value() >= 0 ? size.dim_value()
                                                                         : kOpenDimension);
  }
  if (const auto bound = weights_.BindInput(input.name(), value.type, value.shape)) {
    return SetConstant(id, value.type, *bound);
  }
  value.is_input = true;
  graph_.inputs.push_back(id);
  return {};
}

Status Importer::AddConstantNode(ValueId id, const std::string& name,
                                 const onnx::AttributeProto& attribute) {
  if (attribute.has_t()) return SetConstant(id, attribute.t(), false);
  const Attribute value = ConvertAttribute(attribute);
  const auto set = [&](ElementType type, const auto& list) {
    const bool scalar = (name == "value_int" || name == "value_float") && list.size() == 1;
    return SetConstant(id, type,
                       Constant::Of(type, scalar ? Shape{} : Shape{std::ssize(list)}, list));
  };
  if (const auto* ints = std::get_if<0>(&value)) return set(ElementType::kInt64, *ints);
  if (const auto* floats = std::get_if<1>(&value)) return set(ElementType::kFloat32, *floats);
  return SetConstant(id, ElementType::kUndefined,
                     {.load_error = Error{ErrorCode::kUnsupported,
                                          "a Constant's " + name + " is not implemented"}});
}

Status Importer::AddCall(const LocalFunction& function, const Node& call,
                         SourceAttributes arguments, int depth) {
  for (const auto& [name, value] : function.defaults) arguments.try_emplace(name, &value);
  const onnx::FunctionProto& body = *function.body;
  Scope scope{function.opsets, arguments, call.name + "/", depth + 1};
  for (int index = 0; index < body.input_size(); ++index)
    scope.ids[body.input(index)] = call.Input(index);
  for (int index = 0; index < body.output_size(); ++index) {
    const ValueId output = call.Output(index);
    if (output == kNone) continue;
    const auto [entry, added] = scope.ids.try_emplace(body.output(index), output);
    if (added) continue;
    graph_.nodes.push_back(
        {{call.name, "Identity", {entry->second}, {output}}, call.source_op, call.origin});
  }
  for (const onnx::NodeProto& node : body.node()) HEARTH_TRY(AddNode(node, scope));
  return {};
}

Result<Node> Importer::ReadNode(const onnx::NodeProto& source, Scope& scope) {
  const std::string domain = DomainOf(source.domain());
  Node node{{scope.prefix + (source.name().empty() && source.output_size() > 0 ? source.output(0)
                                                                               : source.name()),
             domain.empty() ? source.op_type() : domain + "." + source.op_type()},
            source.op_type(),
            graph_.source_nodes++};
  copied_bytes_ += node.name.size() + node.op.size() + sizeof(ValueId) * source.input_size();
  if (scope.depth > kMaxNesting || graph_.source_nodes > kMaxNodes ||
      copied_bytes_ > kMaxCopiedBytes) {
    return Fail(ErrorCode::kResourceExhausted,
                "with its functions inlined, the graph passes a limit: {} nodes, {} levels of "
                "functions and subgraphs, or {} bytes of names and attributes",
                kMaxNodes, kMaxNesting, kMaxCopiedBytes);
  }
  const auto opset = scope.opsets.find(domain);
  node.opset = opset != scope.opsets.end() ? opset->second : domain.empty() ? 0 : 1;
  for (const std::string& name : source.input()) node.inputs.push_back(Find(name, scope));
  for (const std::string& name : source.output()) node.outputs.push_back(Declare(name, scope));
  return node;
}

Status Importer::AddNode(const onnx::NodeProto& source, Scope& scope) {
  HEARTH_ASSIGN(Node node, ReadNode(source, scope));
  SourceAttributes attributes;
  for (const onnx::AttributeProto& attribute : source.attribute()) {
    if (attribute.ref_attr_name().empty()) {
      attributes[attribute.name()] = &attribute;
    } else if (scope.arguments.contains(attribute.ref_attr_name())) {
      attributes[attribute.name()] = scope.arguments.at(attribute.ref_attr_name());
    }
  }
  if (const LocalFunction* function = file_->FunctionOf(source)) {
    if (!IsPreferredToItsBody(node.op))
      return AddCall(*function, node, std::move(attributes), scope.depth);
    for (const auto& [name, value] : function->defaults) attributes.try_emplace(name, &value);
  }
  if (node.op.starts_with("hearth.")) {
    return Fail(ErrorCode::kUnsupported, "node {} is in the domain hearth, which is reserved",
                node.name);
  }
  if (node.op == "If" || node.op == "Loop" || node.op == "Scan") {
    return AddControlFlow(std::move(node), attributes, scope);
  }
  for (const auto& [name, attribute] : attributes) {
    if (!attribute->has_t()) copied_bytes_ += attribute->ByteSizeLong();
    if (node.op == "Constant" && node.outputs.size() == 1 && attributes.size() == 1) {
      return AddConstantNode(node.outputs[0], name, *attribute);
    }
    if (node.op == "ConstantOfShape" && name == "value") {
      node.inputs.push_back(graph_.Add({.name = node.name + ".value"}));
      HEARTH_TRY(SetConstant(node.inputs.back(), attribute->t(), false));
    } else {
      node.attributes[name] = ConvertAttribute(*attribute);
    }
  }
  // An exporter writes the scales into the graph, and means what its framework does with them.
  if (node.op == "Resize" && node.opset >= 11 && node.Input(2) != kNone &&
      !graph_.values[node.inputs[2]].is_input) {
    node.opset = std::max(node.opset, kWholeCornersOpset);
  }
  // ONNX Runtime's quantizer writes these for 4 and 16 bits, which ONNX's own take from opset 21.
  if (node.op == "com.microsoft.QuantizeLinear" || node.op == "com.microsoft.DequantizeLinear") {
    node.op = source.op_type();
    node.opset = kNewestOpset;
  }
  if (node.op == "com.microsoft.GroupQueryAttention" && node.Int("sliding_window_cache", 0) != 0)
    node.opset = kFixedCacheOpset;
  graph_.nodes.push_back(std::move(node));
  return {};
}

Result<Graph> ImportOnnx(const Path& path, GivenWeights& weights) {
  HEARTH_ASSIGN(auto file, ModelFile::Read(path));
  HEARTH_ASSIGN(Graph graph, Importer(std::move(file), {path.parent_path(), weights}).Import());
  graph.files.push_back(path);
  return graph;
}

}  // namespace hearth
