#include "converter/onnx/weight_source.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "engine/tensor/tensor_memory.h"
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

std::string TypedData(const onnx::TensorProto& tensor, ElementType type) {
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

// Tools that strip a graph of its weights either mark them external or just empty them.
bool IsOutsideGraph(const onnx::TensorProto& tensor, const Constant& wanted) {
  const bool empty = tensor.raw_data().empty() && tensor.float_data().empty() &&
                     tensor.double_data().empty() && tensor.int32_data().empty() &&
                     tensor.int64_data().empty() && tensor.uint64_data().empty();
  return tensor.data_location() == onnx::TensorProto::EXTERNAL ||
         (empty && *StorageBytes(wanted.type, wanted.shape) > 0);
}

Result<Constant> LoadEmbedded(const onnx::TensorProto& tensor, Constant wanted) {
  const std::string* data = &tensor.raw_data();
  if (!tensor.has_raw_data()) {
    const auto typed = std::make_shared<const std::string>(TypedData(tensor, wanted.type));
    data = typed.get();
    wanted.owner = typed;
  }
  wanted.bytes = std::as_bytes(std::span(*data));
  const uint64_t needed = *StorageBytes(wanted.type, wanted.shape);
  if (data->size() == needed) return wanted;
  return Fail(ErrorCode::kBadFile, "it has {} bytes, but {} {} needs {}", data->size(),
              Name(wanted.type), Describe(wanted.shape), needed);
}

Constant OrAbsent(Result<Constant> found, Constant wanted) {
  if (found) return std::move(*found);
  wanted.load_error = found.error();
  return wanted;
}

}  // namespace

std::vector<Path> WeightSource::OpenedFiles() const {
  std::vector<Path> paths = given_.Files();
  for (const auto& [path, file] : files_) paths.push_back(path);
  return paths;
}

Constant WeightSource::Load(const onnx::TensorProto& tensor, std::shared_ptr<const void> owner,
                            bool initializer) {
  Constant wanted{.name = tensor.name(),
                  .type = static_cast<ElementType>(tensor.data_type()),
                  .shape = {tensor.dims().begin(), tensor.dims().end()},
                  .owner = std::move(owner)};
  if (const Status fits = CheckShape(wanted.shape); !fits)
    return {.load_error = Error{ErrorCode::kUnsupported, fits.error().message}};
  if (BitsOf(wanted.type) == 0) {
    return {.load_error = Error{ErrorCode::kUnsupported,
                                fmt::format("{} {} is not a tensor that Hearth takes",
                                            Name(wanted.type), Describe(wanted.shape))}};
  }
  Result<Constant> found = Find(tensor, wanted, initializer);
  return OrAbsent(std::move(found), std::move(wanted));
}

std::optional<Constant> WeightSource::BindInput(const std::string& name, ElementType type,
                                                const std::optional<Shape>& shape) {
  const std::optional<std::string> tensor = TensorFor(name);
  if (!tensor || BitsOf(type) == 0) return std::nullopt;
  Constant wanted{name, type};
  if (shape && CheckShape(*shape)) {
    wanted.shape = *shape;
  } else if (const auto given = given_.tensors().find(*tensor); given != given_.tensors().end()) {
    wanted.shape = given->second.shape;
  }
  return OrAbsent(Bind(wanted, *tensor), wanted);
}

std::optional<std::string> WeightSource::TensorFor(const std::string& name) const {
  if (given_.options().bindings.contains(name)) return given_.options().bindings.at(name);
  return given_.tensors().contains(name) ? std::optional(name) : std::nullopt;
}

Result<Constant> WeightSource::Find(const onnx::TensorProto& tensor, Constant wanted,
                                    bool initializer) {
  const bool external = IsOutsideGraph(tensor, wanted);
  if (initializer) {
    if (const auto name = TensorFor(wanted.name)) return Bind(wanted, *name);
    // The files hold floats, which would round a large integer.
    const auto bin = external || IsFloat(wanted.type)
                         ? given_.FindInFolders(BinFileName(wanted.name))
                         : std::nullopt;
    if (bin) return LoadBin(std::move(wanted), *bin);
  }
  return external ? LoadExternal(tensor, std::move(wanted))
                  : LoadEmbedded(tensor, std::move(wanted));
}

Result<Constant> WeightSource::Bind(const Constant& wanted, std::string_view tensor) {
  const bool transposes = !given_.tensors().contains(tensor) && tensor.ends_with(".T");
  if (transposes) tensor.remove_suffix(2);
  given_.TakeTensor(wanted.name, tensor);
  const auto found = given_.tensors().find(tensor);
  if (found == given_.tensors().end()) {
    return Fail(ErrorCode::kInvalidArgument, "--weights has no tensor {}", tensor);
  }
  const bool matrix =
      found->second.shape.size() == 2 && HeldAs(found->second.type) == ElementType::kFloat32;
  const Constant given = transposes && matrix ? found->second.Transpose() : found->second;
  if (given.shape == wanted.shape && given.transposed == transposes &&
      (given.type == wanted.type || (IsFloat(given.type) && IsFloat(wanted.type)))) {
    return given.HeldLike(wanted.type);
  }
  const bool fits_transposed = matrix && !transposes && given.Transpose().shape == wanted.shape;
  return Fail(
      ErrorCode::kBadFile, "the graph needs {} {}, but tensor {} is {} {}{}", Name(wanted.type),
      Describe(wanted.shape), tensor, Name(given.type), Describe(given.shape),
      fits_transposed ? fmt::format("; --bind {}={}.T transposes it", wanted.name, tensor) : "");
}

Result<std::shared_ptr<const MappedFile>> WeightSource::Map(const Path& path) {
  if (!files_.contains(path)) {
    HEARTH_ASSIGN(MappedFile mapped, MappedFile::Open(path));
    files_[path] = std::make_shared<const MappedFile>(std::move(mapped));
  }
  return files_[path];
}

Result<Constant> WeightSource::LoadBin(Constant wanted, const Path& path) {
  given_.TakeFile(wanted.name, BinFileName(wanted.name));
  if (const std::string& owner = bin_owners_.try_emplace(path, wanted.name).first->second;
      owner != wanted.name) {
    return Fail(ErrorCode::kBadFile, "{} is the file of weight {} too", path.string(), owner);
  }
  HEARTH_ASSIGN(const auto file, Map(path));
  const ElementType type = std::exchange(wanted.type, ElementType::kFloat32);
  wanted.bytes = file->bytes();
  wanted.owner = file;
  const uint64_t needed = *StorageBytes(wanted.type, wanted.shape);
  if (wanted.bytes.size() == needed) return wanted.HeldLike(type);
  return Fail(ErrorCode::kBadFile, "{} has {} bytes, but float32 {} needs {}", path.string(),
              wanted.bytes.size(), Describe(wanted.shape), needed);
}

Result<Constant> WeightSource::LoadExternal(const onnx::TensorProto& tensor, Constant wanted) {
  const std::string_view location = ExternalField(tensor, "location");
  // ONNX's mark for data that the caller supplies; never a path.
  const bool supplied = location.empty() || location.starts_with('#');
  if (supplied && !location.empty() && given_.tensors().contains(location.substr(1))) {
    return Bind(wanted, location.substr(1));
  }
  if (supplied && given_.options().paths.empty()) {
    return Fail(ErrorCode::kNotFound, "the graph holds no data for it; give --weights");
  }
  const auto lacks = [&] {
    return Fail(ErrorCode::kNotFound, "{} lacks it{}", given_.options().paths[0].string(),
                given_.has_folders() ? ": there is no " + BinFileName(wanted.name) : "");
  };
  if (supplied) return lacks();
  HEARTH_ASSIGN(Path path, PathWithin(folder_, location));
  if (const auto given = given_.FindInFolders(location)) {
    given_.TakeFile(wanted.name, location);
    path = *given;
  }
  const auto file = Map(path);
  if (!file) {
    return file.error().code == ErrorCode::kNotFound && !given_.options().paths.empty()
               ? lacks()
               : Failure(file.error());
  }
  const uint64_t bytes = *StorageBytes(wanted.type, wanted.shape), size = (*file)->bytes().size();
  HEARTH_ASSIGN(const uint64_t offset, ExternalNumber(tensor, "offset", 0));
  HEARTH_ASSIGN(const uint64_t length, ExternalNumber(tensor, "length", bytes));
  if (length != bytes) {
    return Fail(ErrorCode::kBadFile, "its length is {} bytes, but its shape needs {}", length,
                bytes);
  }
  if (offset > size || bytes > size - offset) {
    return Fail(ErrorCode::kBadFile, "{} is truncated: it has {} bytes, not {} from offset {}",
                path.string(), size, bytes, offset);
  }
  wanted.bytes = (*file)->bytes().subspan(offset, bytes);
  wanted.owner = *file;
  return wanted;
}

}  // namespace hearth
