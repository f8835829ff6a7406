#include "converter/model_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <strings.h>

#include <algorithm>
#include <string>

namespace hearth {
namespace {

namespace fs = std::filesystem;

Result<Path> FindGraph(const Path& folder) {
  // A hub repository keeps its exports in a folder of their own.
  for (const Path& place : {folder, folder / "onnx"}) {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator entry(place, error), end; entry != end; entry.increment(error)) {
      if (strcasecmp(entry->path().extension().c_str(), ".onnx") == 0) {
        names.push_back(entry->path().filename());
      }
    }
    if (names.size() == 1) return place / names[0];
    if (std::count(names.begin(), names.end(), "model.onnx") > 0) return place / "model.onnx";
    if (names.empty()) continue;
    std::sort(names.begin(), names.end());
    return Fail(ErrorCode::kInvalidArgument, "{} holds several ONNX files; name one of {}",
                place.string(), fmt::join(names, ", "));
  }
  return Fail(ErrorCode::kNotFound, "{} holds no .onnx file", folder.string());
}

// Without following links: a hub's cache keeps the real files elsewhere, under other names.
Path FolderOf(const Path& file) {
  std::error_code ignored;
  return fs::absolute(file, ignored).lexically_normal().parent_path();
}

}  // namespace

Result<ModelFiles> FindModelFiles(const Path& source, const std::vector<Path>& weights) {
  ModelFiles files{source};
  std::error_code error;
  if (fs::is_directory(source, error)) {
    HEARTH_ASSIGN(files.graph, FindGraph(source));
  }
  const Path beside = FolderOf(files.graph);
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
