#include "converter/onnx/weight_source.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "onnx/onnx.pb.h"

namespace hearth {
namespace {

// Narrow types are stored widened, one in each entry; 4-bit ones, two in each.
template <class Entries>
std::string Narrow(const Entries& entries, ElementType type) {
  const size_t size = std::min<size_t>(std::max(BitsOf(type) / 8, 1), sizeof entries[0]);
  std::string bytes(entries.size() * size, '\0');
  for (int i = 0; i < entries.size(); ++i) std::memcpy(&bytes[i * size], &entries[i], size);
  return bytes;
}

std::string TakeEmbedded(onnx::TensorProto& tensor, ElementType type) {
  if (tensor.has_raw_data()) return std::move(*tensor.mutable_raw_data());
  switch (type) {
    case ElementType::kFloat32: return Narrow(tensor.float_data(), type);
    case ElementType::kFloat64: return Narrow(tensor.double_data(), type);
    case ElementType::kInt64: return Narrow(tensor.int64_data(), type);
    case ElementType::kUint32:
    case ElementType::kUint64: return Narrow(tensor.uint64_data(), type);
    default: return Narrow(tensor.int32_data(), type);
  }
}

std::string_view ExternalField(const onnx::TensorProto& tensor, std::string_view key) {
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == key) return entry.value();
  }
  return {};
}

Result<uint64_t> ExternalNumber(const onnx::TensorProto& tensor, std::string_view key,
                                uint64_t fallback) {
  const std::string_view text = ExternalField(tensor, key);
  if (text.empty()) return fallback;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc() && end == text.end()) return number;
  return Fail(ErrorCode::kBadFile, "its {} is \"{}\", not a number", key, text);
}

}  // namespace

Result<WeightSource> WeightSource::Open(Path folder, const std::optional<Path>& weights) {
  WeightSource source;
  source.folder_ = std::move(folder);
  source.weights_path_ = weights;
  if (weights) {
    HEARTH_ASSIGN(source.weights_, OpenSafetensors(*weights));
  }
  return source;
}

const Constant* WeightSource::Bind(std::string_view name) {
  const auto found = weights_.find(name);
  if (found == weights_.end()) return nullptr;
  bound_ = true;
  return &found->second;
}

Status WeightSource::CheckBound() const {
  if (!weights_path_ || bound_) return {};
  return Fail(ErrorCode::kInvalidArgument, "no tensor in {} has the name of one of the graph's",
              weights_path_->string());
}

std::vector<Path> WeightSource::OpenedFiles() const {
  std::vector<Path> paths;
  if (weights_path_) paths.push_back(*weights_path_);
  for (const auto& [path, file] : files_) paths.push_back(path);
  return paths;
}

Result<Constant> WeightSource::Load(onnx::TensorProto& tensor) {
  Constant constant{tensor.name(),
                    static_cast<ElementType>(tensor.data_type()),
                    {tensor.dims().begin(), tensor.dims().end()}};
  const std::optional<uint64_t> bytes = StorageBytes(constant.type, constant.shape);
  if (!bytes) {
    return Fail(ErrorCode::kUnsupported, "{} {} is not a tensor that Hearth takes",
                Name(constant.type), Describe(constant.shape));
  }
  if (const Constant* bound = Bind(constant.name)) {
    if (bound->shape == constant.shape &&
        (bound->type == constant.type || (IsFloat(bound->type) && IsFloat(constant.type)))) {
      return *bound;
    }
    return Fail(ErrorCode::kBadFile, "the graph needs {} {}, but {} has {} {}", Name(constant.type),
                Describe(constant.shape), weights_path_->string(), Name(bound->type),
                Describe(bound->shape));
  }
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL) {
    return LoadExternal(tensor, std::move(constant), *bytes);
  }
  const auto data = std::make_shared<const std::string>(TakeEmbedded(tensor, constant.type));
  if (data->size() != *bytes) {
    return Fail(ErrorCode::kBadFile, "it has {} bytes, but {} {} needs {}", data->size(),
                Name(constant.type), Describe(constant.shape), *bytes);
  }
  constant.bytes = std::as_bytes(std::span(*data));
  constant.owner = data;
  return constant;
}

Result<Constant> WeightSource::LoadExternal(const onnx::TensorProto& tensor, Constant constant,
                                            uint64_t bytes) {
  const std::string_view location = ExternalField(tensor, "location");
  // ONNX's mark for data that the caller supplies; never a path.
  if (location.empty() || location.starts_with('#')) {
    if (weights_path_) return Fail(ErrorCode::kNotFound, "{} lacks it", weights_path_->string());
    return Fail(ErrorCode::kNotFound, "the graph holds no data for it; give --weights");
  }
  const Path relative = Path(location).lexically_normal();
  if (relative.is_absolute() || *relative.begin() == ".." ||
      location.find('\0') != std::string_view::npos) {
    return Fail(ErrorCode::kBadFile, "its location {} leads out of the model's folder", location);
  }
  const Path path = folder_ / relative;
  std::shared_ptr<const MappedFile>& file = files_[path];
  if (!file) {
    HEARTH_ASSIGN(MappedFile mapped, MappedFile::Open(path));
    file = std::make_shared<const MappedFile>(std::move(mapped));
  }
  HEARTH_ASSIGN(const uint64_t offset, ExternalNumber(tensor, "offset", 0));
  HEARTH_ASSIGN(const uint64_t length, ExternalNumber(tensor, "length", bytes));
  if (length != bytes) {
    return Fail(ErrorCode::kBadFile, "its length is {} bytes, but its shape needs {}", length,
                bytes);
  }
  const uint64_t size = file->bytes().size();
  if (offset > size || bytes > size - offset) {
    return Fail(ErrorCode::kBadFile, "{} is truncated: it has {} bytes, not {} from offset {}",
                path.string(), size, bytes, offset);
  }
  constant.bytes = file->bytes().subspan(offset, bytes);
  constant.owner = file;
  return constant;
}

}  // namespace hearth
