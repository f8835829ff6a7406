#include "converter/onnx/import.h"

#include <limits>
#include <queue>
#include <unordered_map>

#include "converter/onnx/weight_source.h"
#include "onnx/onnx.pb.h"

namespace hearth {
namespace {

Status ParseModel(const Path& path, onnx::ModelProto& model) {
  HEARTH_ASSIGN(const MappedFile file, MappedFile::Open(path));
  const std::string_view bytes(reinterpret_cast<const char*>(file.bytes().data()),
                               file.bytes().size());
  if (bytes.starts_with("version https://git-lfs")) {
    return Fail(ErrorCode::kBadFile, "{} is a Git LFS pointer, not the model; run git lfs pull",
                path.string());
  }
  if (bytes.size() > std::numeric_limits<int>::max() ||
      !model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !model.has_graph()) {
    return Fail(ErrorCode::kBadFile, "{} is not an ONNX model, or is truncated", path.string());
  }
  return {};
}

// Tensors and graphs become a placeholder, so that a rule still sees the attribute and refuses it.
Attribute ConvertAttribute(const onnx::AttributeProto& attribute) {
  switch (attribute.type()) {
    case onnx::AttributeProto::INT: return IntAttribute(attribute.i());
    case onnx::AttributeProto::FLOAT: return FloatAttribute(attribute.f());
    case onnx::AttributeProto::INTS:
      return std::vector<int64_t>(attribute.ints().begin(), attribute.ints().end());
    case onnx::AttributeProto::FLOATS:
      return std::vector<float>(attribute.floats().begin(), attribute.floats().end());
    default: return attribute.s();
  }
}

// Keeps the file's order wherever that can run.
Status SortNodes(Graph& graph) {
  std::vector<bool> produced(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      if (id != kNone) produced[id] = true;
    }
  }
  std::vector<std::vector<size_t>> readers(graph.values.size());
  std::vector<int> missing(graph.nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const ValueId id : graph.nodes[index].inputs) {
      if (id == kNone || !produced[id]) continue;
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

class Importer {
 public:
  explicit Importer(WeightSource weights) : weights_(std::move(weights)) {}

  Result<Graph> Import(onnx::GraphProto& source) {
    for (onnx::TensorProto& tensor : *source.mutable_initializer()) {
      HEARTH_TRY(SetConstant(tensor.name(), weights_.Load(tensor)));
    }
    for (const onnx::ValueInfoProto& input : source.input()) HEARTH_TRY(AddInput(input));
    for (onnx::NodeProto& node : *source.mutable_node()) HEARTH_TRY(AddNode(node));
    for (const onnx::ValueInfoProto& output : source.output()) {
      if (!output.name().empty()) graph_.outputs.push_back(Find(output.name()));
    }
    HEARTH_TRY(weights_.CheckBound());
    HEARTH_TRY(SortNodes(graph_));
    HEARTH_TRY(Verify(graph_));
    graph_.files = weights_.OpenedFiles();
    return std::move(graph_);
  }

 private:
  ValueId Find(const std::string& name) {
    if (name.empty()) return kNone;
    const auto [entry, added] = ids_.try_emplace(name);
    if (added) entry->second = graph_.Add({.name = name});
    return entry->second;
  }

  Status SetConstant(const std::string& name, Result<Constant> constant) {
    if (!constant) return InContext("weight " + name, constant.error());
    if (name.empty()) return Fail(ErrorCode::kBadFile, "a weight has no name");
    if (constant->type == ElementType::kUndefined) {
      return Fail(ErrorCode::kUnsupported, "weight {} has a type that Hearth does not take", name);
    }
    constant->name = name;
    const ValueId id = Find(name);
    graph_.values[id].constant = std::make_shared<const Constant>(std::move(*constant));
    return {};
  }

  Status AddInput(const onnx::ValueInfoProto& input) {
    const ValueId id = Find(input.name());
    // Old files list their initializers among the inputs.
    if (id == kNone || graph_.values[id].constant) return {};
    if (const Constant* bound = weights_.Bind(input.name())) {
      return SetConstant(input.name(), *bound);
    }
    graph_.values[id].is_input = true;
    graph_.values[id].type = static_cast<ElementType>(input.type().tensor_type().elem_type());
    graph_.inputs.push_back(id);
    return {};
  }

  Result<Constant> LoadConstantNode(onnx::AttributeProto& attribute) {
    if (attribute.has_t()) return weights_.Load(*attribute.mutable_t());
    const Attribute value = ConvertAttribute(attribute);
    const auto shaped = [&](ElementType type, const auto& list) {
      const bool scalar = attribute.name() == "value_int" || attribute.name() == "value_float";
      return Constant::Of(type, scalar && list.size() == 1 ? Shape{} : Shape{std::ssize(list)},
                          list);
    };
    if (const auto* ints = std::get_if<0>(&value)) return shaped(ElementType::kInt64, *ints);
    if (const auto* floats = std::get_if<1>(&value)) return shaped(ElementType::kFloat32, *floats);
    return Fail(ErrorCode::kUnsupported, "a Constant's {} is not implemented", attribute.name());
  }

  Status AddNode(onnx::NodeProto& source) {
    const bool standard = source.domain().empty() || source.domain() == "ai.onnx";
    Node node{source.name(), source.op_type(),
              standard ? source.op_type() : source.domain() + "." + source.op_type()};
    if (node.name.empty() && source.output_size() > 0) node.name = source.output(0);
    if (node.op.starts_with("hearth.")) {
      return Fail(ErrorCode::kUnsupported, "node {} is in the domain hearth, which is reserved",
                  node.name);
    }
    if (node.op == "Constant" && source.attribute_size() == 1 && source.output_size() == 1) {
      return SetConstant(source.output(0), LoadConstantNode(*source.mutable_attribute(0)));
    }
    for (const std::string& name : source.input()) node.inputs.push_back(Find(name));
    for (const std::string& name : source.output()) node.outputs.push_back(Find(name));
    for (const onnx::AttributeProto& attribute : source.attribute()) {
      node.attributes[attribute.name()] = ConvertAttribute(attribute);
    }
    graph_.nodes.push_back(std::move(node));
    return {};
  }

  WeightSource weights_;
  Graph graph_;
  std::unordered_map<std::string, ValueId> ids_;
};

}  // namespace

Result<Graph> ImportOnnx(const Path& path, const std::optional<Path>& weights) {
  onnx::ModelProto model;
  HEARTH_TRY(ParseModel(path, model));
  HEARTH_ASSIGN(WeightSource source, WeightSource::Open(path.parent_path(), weights));
  HEARTH_ASSIGN(Graph graph, Importer(std::move(source)).Import(*model.mutable_graph()));
  graph.files.push_back(path);
  return graph;
}

}  // namespace hearth
