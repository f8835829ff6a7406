#include "converter/onnx/safetensors.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "converter/files/json_file.h"

namespace hearth {
namespace {

// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;

ElementType ParseType(std::string_view name) {
  constexpr std::pair<std::string_view, ElementType> kTypes[] = {
      {"F32", ElementType::kFloat32},   {"F16", ElementType::kFloat16},
      {"BF16", ElementType::kBfloat16}, {"F64", ElementType::kFloat64},
      {"I64", ElementType::kInt64},     {"I32", ElementType::kInt32},
      {"I16", ElementType::kInt16},     {"I8", ElementType::kInt8},
      {"U64", ElementType::kUint64},    {"U32", ElementType::kUint32},
      {"U16", ElementType::kUint16},    {"U8", ElementType::kUint8},
      {"BOOL", ElementType::kBool},
  };
  for (const auto& [known, type] : kTypes) {
    if (known == name) return type;
  }
  return ElementType::kUndefined;
}

// The library would cast any number to an integer, a fraction or 1e40 too.
bool AreSizes(const nlohmann::json& list) {
  return list.is_array() && std::all_of(list.begin(), list.end(), [](const nlohmann::json& size) {
           return size.is_number_unsigned() && size.get<uint64_t>() <= INT64_MAX;
         });
}

Result<Constant> ParseTensor(const std::string& name, const nlohmann::json& entry, Bytes data) {
  const auto wrong = [&](std::string_view cause) {
    return Fail(ErrorCode::kBadFile, "tensor {} is described wrongly: {}", name, cause);
  };
  const nlohmann::json& type = Field(entry, "dtype");
  const nlohmann::json& shape = Field(entry, "shape");
  const nlohmann::json& range = Field(entry, "data_offsets");
  if (!type.is_string()) return wrong("its dtype is not a string");
  if (!AreSizes(shape)) return wrong("its shape is not a list of whole numbers below 2^63");
  if (!AreSizes(range) || range.size() != 2)
    return wrong("its data_offsets are not two whole numbers below 2^63");
  Constant tensor{.name = name};
  tensor.type = ParseType(type.get<std::string>());
  shape.get_to(tensor.shape);
  const auto [begin, end] = range.get<std::pair<uint64_t, uint64_t>>();
  if (begin > end || (tensor.type != ElementType::kUndefined &&
                      StorageBytes(tensor.type, tensor.shape) != end - begin)) {
    return Fail(ErrorCode::kBadFile, "the size of tensor {} does not fit its shape", name);
  }
  if (end > data.size()) {
    return Fail(ErrorCode::kBadFile, "the file is truncated: tensor {} ends {} bytes past it", name,
                end - data.size());
  }
  tensor.bytes = data.subspan(begin, end - begin);
  return tensor;
}

Result<NamedTensors> Parse(const std::shared_ptr<const MappedFile>& file) {
  const Bytes bytes = file->bytes();
  uint64_t header_bytes = 0;
  if (bytes.size() <= sizeof header_bytes || bytes[sizeof header_bytes] != std::byte{'{'}) {
    return Fail(ErrorCode::kBadFile, "it is not a safetensors file");
  }
  std::memcpy(&header_bytes, bytes.data(), sizeof header_bytes);
  const Bytes rest = bytes.subspan(sizeof header_bytes);
  if (header_bytes > rest.size()) {
    return Fail(ErrorCode::kBadFile, "the file is truncated: its header alone has {} bytes",
                header_bytes);
  }
  if (header_bytes > kMaxHeaderBytes) {
    return Fail(ErrorCode::kBadFile, "its header is longer than the limit of {} bytes",
                kMaxHeaderBytes);
  }
  HEARTH_ASSIGN(
      const nlohmann::json header,
      ParseJsonObject({reinterpret_cast<const char*>(rest.data()), header_bytes}, "its header"));
  NamedTensors tensors;
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") continue;
    HEARTH_ASSIGN(Constant tensor,
                  ParseTensor(item.key(), item.value(), rest.subspan(header_bytes)));
    tensor.owner = file;
    tensors.emplace(item.key(), std::move(tensor));
  }
  return tensors;
}

}  // namespace

Result<NamedTensors> OpenSafetensors(const Path& path) {
  HEARTH_ASSIGN(MappedFile file, MappedFile::Open(path));
  Result<NamedTensors> tensors = Parse(std::make_shared<const MappedFile>(std::move(file)));
  if (!tensors) return InContext(path.string(), tensors.error());
  return tensors;
}

}  // namespace hearth
