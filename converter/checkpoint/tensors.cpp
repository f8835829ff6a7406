#include "converter/checkpoint/tensors.h"

#include <fmt/format.h>

#include <algorithm>

namespace hearth::checkpoint {

Result<Tensors> Tensors::Open(const Path& folder) {
  std::error_code ignored;
  const auto has = [&](const char* name) { return exists(symlink_status(folder / name, ignored)); };
  if (has("adapter_config.json") || has("adapter_model.safetensors") || has("adapter_model.bin")) {
    return Fail(ErrorCode::kUnsupported,
                "{} also holds an adapter, which would not be applied; move the adapter's files to "
                "a folder of their own",
                folder.string());
  }
  // In transformers' order. A folder may also hold the same weights under another tool's names.
  Path source = folder;
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (source == folder && has(name)) source /= name;
  }
  Tensors tensors;
  HEARTH_ASSIGN(tensors.given_, GivenWeights::Open({{source}}));
  if (!tensors.given_.has_folders()) return tensors;
  for (const char* name : {"pytorch_model.bin", "pytorch_model.bin.index.json"}) {
    if (!has(name)) continue;
    return Fail(ErrorCode::kUnsupported,
                "{} has only {}, a pickle, which Hearth does not read; load the model in "
                "transformers, and write safetensors with save_pretrained",
                folder.string(), name);
  }
  return Fail(ErrorCode::kNotFound, "{} holds no .onnx file and no safetensors", folder.string());
}

Tensors Tensors::Absent(Error cause) {
  Tensors tensors;
  tensors.absence_ = std::move(cause);
  return tensors;
}

std::string Tensors::FindPrefix(std::initializer_list<std::string_view> prefixes,
                                std::string_view name) const {
  const auto* found = std::ranges::find_if(
      prefixes, [&](std::string_view prefix) { return Has(fmt::format("{}{}", prefix, name)); });
  return std::string(found != prefixes.end() ? *found : *prefixes.begin());
}

Result<Constant> Tensors::Find(const std::string& name, const Shape& shape) const {
  if (absence_) return Failure(*absence_);
  const auto found = given_.tensors().find(name);
  if (found == given_.tensors().end())
    return Fail(ErrorCode::kBadFile, "the checkpoint lacks tensor {}", name);
  const Constant& tensor = found->second;
  if (HeldAs(tensor.type) != ElementType::kFloat32) {
    return Fail(ErrorCode::kUnsupported, "tensor {} is not float32, float16 or bfloat16", name);
  }
  if (tensor.shape == shape) return tensor;
  return Fail(ErrorCode::kBadFile, "tensor {} is {}, but config.json makes it {}", name,
              Describe(tensor.shape), Describe(shape));
}

Constant Tensors::Take(const std::string& name, const Shape& shape) {
  used_.insert(name);
  Result<Constant> tensor = Find(name, shape);
  if (tensor) return std::move(*tensor);
  if (!absence_ && !error_) error_ = tensor.error();
  return {.name = name, .shape = shape, .load_error = tensor.error()};
}

bool Tensors::Leave(std::string_view part) {
  const std::string after_dot = fmt::format(".{}", part);
  bool found = false;
  for (const auto& [name, tensor] : given_.tensors()) {
    if (!name.starts_with(part) && name.find(after_dot) == std::string::npos) continue;
    used_.insert(name);
    found = true;
  }
  return found;
}

Status Tensors::Finish() const {
  if (error_) return Failure(*error_);
  for (const auto& [name, tensor] : given_.tensors()) {
    if (used_.contains(name)) continue;
    return Fail(ErrorCode::kUnsupported,
                "tensor {} has no place in the model that config.json describes, and leaving it "
                "out could change the result",
                name);
  }
  return {};
}

}  // namespace hearth::checkpoint
