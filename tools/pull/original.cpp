#include "tools/pull/original.h"

#include <algorithm>

#include "engine/base/json.h"

namespace hearth {
namespace {

bool IsModuleList(const HubFile& file) { return file.path.filename() == "modules.json"; }

bool IsTransformerConfig(const HubFile& file) {
  const std::string name = file.path.filename();
  return name.starts_with("sentence_") && name.ends_with("_config.json");
}

bool IsSentenceSetting(const HubFile& file) {
  const Path folder = file.path.parent_path();
  if (IsModuleFolder(folder))
    return file.path.filename() == "config.json" || IsTransformerConfig(file);
  return folder.empty() && (IsModuleList(file) || IsTransformerConfig(file) ||
                            file.path == "config_sentence_transformers.json");
}

// Null if it cannot be read. The converter reports that, if it matters.
Json ReadKey(const Path& file, const char* key) {
  return Field(ParseJson(ReadTextFile(file).value_or(""), "").value_or(Json()), key);
}

// Newer versions keep the length only in the tokenizer's configuration.
Status DownloadSettings(const Hub& original, const std::vector<HubFile>& files,
                        const ChosenFiles& chosen, const Path& graphs) {
  bool has_length = false;
  for (const HubFile& file : files) {
    if (!IsSentenceSetting(file)) continue;
    const auto is_same = [&](const HubFile& own) {
      return own.path == file.path || own.path == chosen.folder / file.path;
    };
    if (std::ranges::any_of(chosen.files, is_same)) {
      has_length |= IsTransformerConfig(file);
      continue;
    }
    HEARTH_TRY(original.Download(file, graphs / file.path, [](uint64_t) {}));
    has_length |=
        IsTransformerConfig(file) && !ReadKey(graphs / file.path, "max_seq_length").is_null();
  }
  const auto tokenizer = std::ranges::find(files, "tokenizer_config.json", &HubFile::path);
  if (has_length || tokenizer == files.end()) return {};
  return original.Download(*tokenizer, graphs / tokenizer->path, [](uint64_t) {});
}

}  // namespace

Result<std::optional<std::string>> AddOriginalsSettings(const Hub& hub, const ChosenFiles& chosen,
                                                        const Path& root) {
  if (std::ranges::any_of(chosen.files, IsModuleList) &&
      std::ranges::any_of(chosen.files, IsTransformerConfig)) {
    return std::nullopt;
  }
  const Path graphs = root / chosen.folder;
  const Json exported =
      ReadKey((exists(graphs / "config.json") ? graphs : root) / "config.json", "_name_or_path");
  std::vector<std::string> names = {exported.is_string() ? exported.get<std::string>() : ""};
  if (hub.base_model() != names[0]) names.push_back(hub.base_model());
  for (const std::string& name : names) {
    // A fine-tuned model may pool differently from its base model.
    if (name == hub.repository() || hub.IsTrainedFrom(name)) continue;
    // Only a repository's name passes, so nothing but the endpoint is asked.
    const Result<Hub> original = Hub::Open(name, "main");
    const auto files = original.and_then([](const Hub& opened) { return opened.List(); });
    if (!files && files.error().code == ErrorCode::kIo) return Failure(files.error());
    if (!files || std::ranges::count(*files, "modules.json", &HubFile::path) == 0) continue;
    HEARTH_TRY(DownloadSettings(*original, *files, chosen, graphs));
    return name;
  }
  return std::nullopt;
}

}  // namespace hearth
