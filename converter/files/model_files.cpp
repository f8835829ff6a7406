#include "converter/files/model_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <iterator>
#include <map>
#include <sstream>
#include <string>

#include "engine/base/extension.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

// Words in a file's name that say how a graph is stored or spelled, and not which one it is.
constexpr std::string_view kVariantWords[] = {"4dmask", "bnb4", "fp16",      "fp32",      "gelu",
                                              "int4",   "int8", "iobinding", "layernorm", "q4",
                                              "q4f16",  "q8",   "quantized", "uint8"};

std::vector<std::string> WordsOf(std::string name) {
  for (char& letter : name) {
    const auto byte = static_cast<uint8_t>(letter);
    letter = std::ispunct(byte) != 0 ? ' ' : static_cast<char>(std::tolower(byte));
  }
  std::istringstream words(name);
  return {std::istream_iterator<std::string>(words), {}};
}

bool HasWords(const Path& file, const std::string& wanted) {
  const std::vector<std::string> words = WordsOf(file.stem());
  return !std::ranges::search(words, WordsOf(wanted)).empty();
}

bool IsPart(const Path& name) {
  return std::ranges::any_of(std::array{"decoder", "embed", "embedding", "embeddings", "encoder"},
                             [&](const char* word) { return HasWords(name, word); });
}

// For each graph, the file with the variant in its name, and else the one with the shortest name.
std::vector<Path> OneOfEach(std::vector<Path> files, const std::string& variant) {
  std::ranges::sort(files, {}, [&](const Path& file) {
    return std::tuple(!HasWords(file, variant), file.native().size(), file);
  });
  std::map<std::vector<std::string>, Path> chosen;
  for (const Path& file : files) {
    std::vector<std::string> words = WordsOf(file.stem());
    std::erase_if(words, [](const auto& word) { return std::ranges::count(kVariantWords, word); });
    chosen.try_emplace(words, file);
  }
  files.clear();
  for (const auto& [words, file] : chosen) files.push_back(file);
  return files;
}

Result<std::vector<Path>> ChooseGraphs(std::vector<Path> files, const std::string& variant) {
  const auto any_has = [&](const std::string& word) {
    return std::ranges::any_of(files, [&](const Path& file) { return HasWords(file, word); });
  };
  std::ranges::sort(files);
  std::vector<std::string> names;
  names.reserve(files.size());
  for (const Path& file : files) names.push_back(file.filename());
  const std::string folder = files[0].parent_path();
  if (!variant.empty() && !any_has(variant)) {
    return Fail(ErrorCode::kNotFound, "no file in {} has {} in its name; it holds {}", folder,
                variant, fmt::join(names, ", "));
  }
  if (any_has("encoder") && any_has("decoder")) {
    std::erase_if(files, [](const Path& file) { return !IsPart(file); });
    return OneOfEach(std::move(files), variant);
  }
  if (!variant.empty()) {
    std::erase_if(files, [&](const Path& file) { return !HasWords(file, variant); });
  }
  if (files.size() == 1) return files;
  const auto plain = std::ranges::find(files, "model.onnx", &Path::filename);
  if (plain != files.end()) return std::vector{*plain};
  // The graph that takes a past reads a prompt too, so the other one is not needed.
  const auto decode = std::ranges::find(files, "decode.onnx", &Path::filename);
  if (decode != files.end() && files.size() == 2 && any_has("prefill")) return std::vector{*decode};
  return Fail(ErrorCode::kInvalidArgument, "{} holds several ONNX files; name one of {}", folder,
              fmt::join(names, ", "));
}

Result<std::vector<Path>> FindGraphs(const Path& folder, const std::string& variant) {
  // A hub repository keeps its exports in a folder of their own.
  for (const Path& place : {folder, folder / "onnx"}) {
    std::vector<Path> files;
    std::error_code error;
    for (fs::directory_iterator entry(place, error), end; entry != end; entry.increment(error)) {
      if (HasExtension(*entry, ".onnx")) files.push_back(*entry);
    }
    if (!files.empty()) return ChooseGraphs(std::move(files), variant);
  }
  // mobius gives each graph of a model a folder.
  std::vector<Path> parts;
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (IsPart(*entry) && fs::exists(entry->path() / "model.onnx", ignored))
      parts.push_back(entry->path() / "model.onnx");
  }
  std::ranges::sort(parts);
  HEARTH_REQUIRE(parts.empty() || variant.empty(),
                 "{} has one file for each graph, so --variant has no choice", folder.string());
  return parts;
}

Result<ModelFiles> FindCheckpoint(const Path& folder, bool has_onnx_flags) {
  std::error_code ignored;
  if (!fs::exists(fs::symlink_status(folder / "config.json", ignored))) {
    return Fail(ErrorCode::kNotFound, "{} holds no .onnx file, and no config.json of a checkpoint",
                folder.string());
  }
  HEARTH_REQUIRE(!has_onnx_flags, "--variant and --weights are for ONNX, but {} is a checkpoint",
                 folder.string());
  return ModelFiles{.folders = {folder}, .checkpoint = folder};
}

// Without following links: a hub's cache keeps the real files elsewhere, under other names.
Path FolderOf(const Path& file) {
  std::error_code ignored;
  return fs::absolute(file, ignored).lexically_normal().parent_path();
}

}  // namespace

std::string GraphName(const Path& file, size_t graphs) {
  return graphs > 1 && file.filename() == "model.onnx" ? FolderOf(file).filename() : file.stem();
}

Result<ModelFiles> FindModelFiles(const Path& source, const std::string& variant,
                                  const std::vector<Path>& weights) {
  ModelFiles files{{source}};
  std::error_code error;
  const bool has_onnx_flags = !variant.empty() || !weights.empty();
  if (fs::is_directory(source, error)) {
    HEARTH_ASSIGN(files.graphs, FindGraphs(source, variant));
    if (files.graphs.empty()) return FindCheckpoint(source, has_onnx_flags);
  } else if (source.filename() == "config.json") {
    return FindCheckpoint(FolderOf(source), has_onnx_flags);
  }
  HEARTH_REQUIRE(!HasExtension(source, ".safetensors"),
                 "{} has only weights; name the checkpoint's folder", source.string());
  const Path beside = FolderOf(files.graphs[0]);
  files.folders.push_back(beside);
  for (Path path : weights) {
    if (!fs::exists(path, error) && fs::exists(beside / path, error)) path = beside / path;
    files.folders.push_back(FolderOf(fs::is_directory(path, error) ? path / "file" : path));
    files.weights.push_back(std::move(path));
  }
  // Outside a hub repository's layout, an export that has its own tokenizer is complete: the
  // folder above may hold another model's files.
  const auto has_tokenizer = [&](const Path& folder) {
    return fs::exists(folder / "tokenizer.json", error);
  };
  if (beside.filename() == "onnx" ||
      std::none_of(files.folders.begin(), files.folders.end(), has_tokenizer)) {
    files.folders.push_back(beside.parent_path());
  }
  return files;
}

}  // namespace hearth
