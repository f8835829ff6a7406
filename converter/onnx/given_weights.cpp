#include "converter/onnx/given_weights.h"

#include <cctype>
#include <set>

#include "converter/json_file.h"
#include "engine/base/extension.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

Result<std::set<Path>> ReadIndex(const Path& index) {
  HEARTH_ASSIGN(const std::string text, ReadTextFile(index));
  HEARTH_ASSIGN(const nlohmann::json json, ParseJsonObject(text, index.string()));
  std::set<Path> shards;
  for (const nlohmann::json& shard : json.value("weight_map", nlohmann::json::object())) {
    if (!shard.is_string()) continue;
    Result<Path> path = PathWithin(index.parent_path(), shard.get<std::string>());
    if (!path) return InContext(index.string(), path.error());
    shards.insert(*path);
  }
  if (shards.empty()) return Fail(ErrorCode::kBadFile, "{} has no weight_map", index.string());
  return shards;
}

Result<std::set<Path>> SafetensorsOf(const Path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error))
    return HasExtension(path, ".json") ? ReadIndex(path) : std::set{path};
  if (const Path index = path / "model.safetensors.index.json"; fs::exists(index, error)) {
    return ReadIndex(index);
  }
  std::set<Path> files;
  for (fs::directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
    if (HasExtension(entry->path(), ".safetensors")) files.insert(entry->path());
  }
  return files;
}

}  // namespace

Result<GivenWeights> GivenWeights::Open(std::span<const Path> paths) {
  GivenWeights given;
  for (const Path& path : paths) {
    HEARTH_ASSIGN(const std::set<Path> files, SafetensorsOf(path));
    if (files.empty()) given.folders.insert(given.folders.end(), {path, path / "bins"});
    for (const Path& file : files) {
      HEARTH_ASSIGN(NamedTensors tensors, OpenSafetensors(file));
      given.tensors.merge(tensors);
      if (!tensors.empty()) {
        return Fail(ErrorCode::kInvalidArgument,
                    "tensor {} is in {} and in another of the files; name one",
                    tensors.begin()->first, file.string());
      }
      given.files.push_back(file);
    }
  }
  return given;
}

std::string BinFileName(std::string_view initializer) {
  std::string name(initializer.substr(initializer.starts_with('/') ? 1 : 0));
  for (char& letter : name) {
    letter = letter == '/' || letter == '.' || letter == ':' || letter == '\0'
                 ? '_'
                 : static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  }
  return name + ".bin";
}

Result<Path> PathWithin(const Path& folder, std::string_view location) {
  const Path relative = Path(location).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      location.find('\0') != std::string_view::npos) {
    return Fail(ErrorCode::kBadFile, "its location {} leads out of the model's folder", location);
  }
  return folder / relative;
}

}  // namespace hearth
