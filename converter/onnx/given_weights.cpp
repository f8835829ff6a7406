#include "converter/onnx/given_weights.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "converter/files/json_file.h"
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

// By the names that PEFT, and the tools that follow it, give an adapter's tensors.
bool IsOfAdapter(std::string name) {
  constexpr std::string_view kMarks[] = {"lora_",
                                         "lora.",
                                         ".lora",
                                         "adapter",
                                         "ia3_",
                                         "hada_",
                                         "lokr_",
                                         "oft_",
                                         "vera_",
                                         "dora_",
                                         "modules_to_save",
                                         "prompt_embeddings",
                                         "trainable_tokens"};
  std::ranges::transform(name, name.begin(), [](uint8_t letter) { return std::tolower(letter); });
  return std::ranges::any_of(kMarks, [&](std::string_view mark) {
    for (size_t at = name.find(mark); at != name.npos; at = name.find(mark, at + 1)) {
      if (at == 0 || mark[0] == '.' || name[at - 1] == '.' || name[at - 1] == '_') return true;
    }
    return false;
  });
}

Failure RefuseAdapter(const Path& file, std::string_view evidence) {
  return Fail(
      ErrorCode::kUnsupported,
      "{} holds an adapter{}, which would not be applied; convert it by itself with --base, "
      "or merge it into the base model's weights first",
      file.string(), evidence);
}

}  // namespace

Result<GivenWeights> GivenWeights::Open(WeightOptions options) {
  GivenWeights given;
  for (const Path& path : options.paths) {
    HEARTH_ASSIGN(const std::set<Path> files, SafetensorsOf(path));
    if (files.empty()) given.folders_.push_back(path);
    for (const Path& file : files) HEARTH_TRY(given.AddFile(file));
    // An index, or the search for safetensors, would pass over these.
    for (const char* name : {"adapter_model.safetensors", "adapter_model.bin"}) {
      std::error_code ignored;
      if (fs::exists(path / name, ignored) && !files.contains(path / name))
        return RefuseAdapter(path / name, "");
    }
  }
  given.options_ = std::move(options);
  return given;
}

Status GivenWeights::AddFile(const Path& file) {
  HEARTH_ASSIGN(NamedTensors tensors, OpenSafetensors(file));
  std::vector<std::string>& names = files_[file];
  for (const auto& [name, tensor] : tensors) names.push_back(name);
  tensors_.merge(tensors);
  if (tensors.empty()) return {};
  return Fail(ErrorCode::kInvalidArgument,
              "tensor {} is in {} and in another of the files; name one", tensors.begin()->first,
              file.string());
}

std::vector<Path> GivenWeights::Files() const {
  std::vector<Path> paths;
  paths.reserve(files_.size());
  for (const auto& [file, names] : files_) paths.push_back(file);
  return paths;
}

// Gives the folder that was named, and the file.
std::optional<std::pair<Path, Path>> GivenWeights::Locate(std::string_view location) const {
  for (const Path& folder : folders_) {
    for (const Path& place : {folder, folder / "bins"}) {
      std::error_code ignored;
      const Result<Path> path = PathWithin(place, location);
      if (path && fs::is_regular_file(*path, ignored)) return std::pair(folder, *path);
    }
  }
  return std::nullopt;
}

std::optional<Path> GivenWeights::FindInFolders(std::string_view location) const {
  const auto found = Locate(location);
  return found ? std::optional(found->second) : std::nullopt;
}

void GivenWeights::TakeTensor(const std::string& weight, std::string_view tensor) {
  taken_tensors_.emplace(weight, tensor);
}

void GivenWeights::TakeFile(const std::string& weight, std::string_view location) {
  if (const auto found = Locate(location)) taken_folders_.emplace(weight, found->first);
}

Status GivenWeights::CheckBindings() const {
  for (const auto& [name, tensor] : options_.bindings) {
    const auto taken = taken_tensors_.lower_bound({name, ""});
    if (taken != taken_tensors_.end() && taken->first == name) continue;
    return Fail(ErrorCode::kInvalidArgument,
                "--bind names {}, which is no weight or input of the graph", name);
  }
  return {};
}

Result<std::vector<std::string>> GivenWeights::CheckUsed(const std::set<std::string>& read) const {
  std::set<std::string_view> tensors;
  for (const auto& [weight, tensor] : taken_tensors_) {
    if (read.contains(weight)) tensors.insert(tensor);
  }
  std::vector<std::string> warnings;
  for (const auto& [file, names] : files_) {
    std::vector<std::string> unused = names;
    std::erase_if(unused, [&](const std::string& name) { return tensors.contains(name); });
    if (const auto found = std::ranges::find_if(unused, IsOfAdapter); found != unused.end())
      return RefuseAdapter(file, fmt::format(" ({})", *found));
    if (unused.size() == names.size()) {
      return Fail(ErrorCode::kInvalidArgument,
                  "no tensor in {} has the name of a weight that the graph reads; give --weights "
                  "only the files that it needs, or use --bind",
                  file.string());
    }
    if (unused.empty()) continue;
    warnings.push_back(fmt::format("the graph does not read {} of the {} tensors in {}, such as {}",
                                   unused.size(), names.size(), file.string(), unused[0]));
  }
  for (const Path& folder : folders_) {
    const auto is_read = [&](const auto& taken) {
      return taken.second == folder && read.contains(taken.first);
    };
    if (std::ranges::any_of(taken_folders_, is_read)) continue;
    return Fail(ErrorCode::kInvalidArgument,
                "{} has no safetensors, and no file of a weight that the graph reads",
                folder.string());
  }
  for (const auto& [name, tensor] : options_.bindings) {
    if (read.contains(name)) continue;
    return Fail(ErrorCode::kInvalidArgument, "--bind names {}, which no output depends on", name);
  }
  return warnings;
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
