#include "converter/onnx/model_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "converter/onnx/newer_fields.pb.h"

namespace hearth {
namespace {

template <class Newer>
Newer ReadAgainAs(const google::protobuf::MessageLite& message) {
  Newer newer;
  newer.ParseFromString(message.SerializeAsString());
  return newer;
}

template <class Imports>
Opsets AddOpsets(Opsets opsets, const Imports& imports) {
  for (const onnx::OperatorSetIdProto& entry : imports) {
    opsets[DomainOf(entry.domain())] =
        static_cast<int>(std::clamp<int64_t>(entry.version(), 0, INT32_MAX));
  }
  return opsets;
}

}  // namespace

Result<std::shared_ptr<const ModelFile>> ModelFile::Read(const Path& path) {
  HEARTH_ASSIGN(const MappedFile mapped, MappedFile::Open(path));
  const std::string_view bytes(reinterpret_cast<const char*>(mapped.bytes().data()),
                               mapped.bytes().size());
  if (bytes.starts_with("version https://git-lfs")) {
    return Fail(ErrorCode::kBadFile, "{} is a Git LFS pointer, not the model; run git lfs pull",
                path.string());
  }
  auto file = std::make_shared<ModelFile>();
  if (bytes.size() > std::numeric_limits<int>::max() ||
      !file->model_.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      !file->model_.has_graph()) {
    return Fail(ErrorCode::kBadFile,
                "{} is not an ONNX model, or is truncated, or nests subgraphs over 30 deep",
                path.string());
  }
  file->opsets_ = AddOpsets({}, file->model_.opset_import());
  file->IndexFunctions();
  return file;
}

void ModelFile::IndexFunctions() {
  for (const onnx::FunctionProto& body : model_.functions()) {
    const auto newer = ReadAgainAs<newer::Function>(body);
    LocalFunction& function = functions_[{DomainOf(body.domain()), body.name(), newer.overload()}];
    function = {&body, AddOpsets(opsets_, body.opset_import())};
    for (const std::string& bytes : newer.attribute_proto()) {
      onnx::AttributeProto attribute;
      if (attribute.ParseFromString(bytes)) function.defaults[attribute.name()] = attribute;
    }
  }
}

const LocalFunction* ModelFile::FunctionOf(const onnx::NodeProto& node) const {
  std::tuple key{DomainOf(node.domain()), node.op_type(), std::string()};
  auto found = functions_.lower_bound(key);
  if (found == functions_.end() || std::get<1>(found->first) != node.op_type()) return nullptr;
  std::get<2>(key) = ReadAgainAs<newer::Node>(node).overload();
  found = functions_.find(key);
  return found == functions_.end() ? nullptr : &found->second;
}

std::string DomainOf(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

Attribute ConvertAttribute(const onnx::AttributeProto& attribute) {
  switch (attribute.type()) {
    case onnx::AttributeProto::INT: return IntAttribute(attribute.i());
    case onnx::AttributeProto::FLOAT: return FloatAttribute(attribute.f());
    case onnx::AttributeProto::INTS:
      return std::vector<int64_t>(attribute.ints().begin(), attribute.ints().end());
    case onnx::AttributeProto::FLOATS:
      return std::vector<float>(attribute.floats().begin(), attribute.floats().end());
    case onnx::AttributeProto::STRINGS:
      return fmt::format("{}", fmt::join(attribute.strings(), ","));
    default: return attribute.s();
  }
}

}  // namespace hearth
