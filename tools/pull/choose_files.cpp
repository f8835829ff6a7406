#include "tools/pull/choose_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include "engine/base/extension.h"
#include "tools/pull/run_converter.h"

namespace hearth {
namespace {

// As it is in the paths of the repository's files.
Path NormalFolder(const Path& folder) { return (folder / "x").lexically_normal().parent_path(); }

Result<Path> FolderOfGraphs(const std::vector<HubFile>& all, const std::optional<Path>& wanted) {
  std::set<std::string> folders;
  for (const HubFile& file : all) {
    const Path folder = file.path.parent_path();
    if (IsGraph(file)) folders.insert(folder);
    // mobius gives each graph of a model a folder.
    if (IsGraph(file) && folder.filename() == "decoder") folders.insert(folder.parent_path());
  }
  const std::vector<Path> usual = {"", "onnx", folders.size() == 1 ? *folders.begin() : ""};
  for (const Path& folder : wanted ? std::vector{NormalFolder(*wanted)} : usual) {
    if (folders.contains(folder)) return folder;
  }
  std::vector<std::string> shown(folders.begin(), folders.end());
  if (constexpr size_t kMostShown = 20; shown.size() > kMostShown) {
    shown.resize(kMostShown);
    shown.push_back(fmt::format("and {} more", folders.size() - kMostShown));
  }
  return Fail(ErrorCode::kInvalidArgument,
              "pass --folder with one of those that hold ONNX files: {}", fmt::join(shown, ", "));
}

// The converter chooses graphs by their file names, so empty files are enough to ask it. Returns
// their paths in the repository.
Result<std::vector<std::string>> GraphPaths(const std::vector<HubFile>& all, const Path& folder,
                                            const std::string& variant, const Path& scratch,
                                            bool quiet) {
  std::filesystem::remove_all(scratch);
  std::filesystem::create_directories(scratch);
  for (const HubFile& file : all) {
    const Path parent = file.path.parent_path();
    if (!IsGraph(file) || (parent != folder && parent.parent_path() != folder)) continue;
    const Path copy = scratch / file.path.lexically_relative(folder);
    std::filesystem::create_directories(copy.parent_path());
    std::ofstream(copy).flush();
  }
  const Result<std::string> listed =
      RunConverter({scratch, "--list-files", "--variant", variant}, quiet);
  std::filesystem::remove_all(scratch);
  if (!listed && listed.error().code != ErrorCode::kUnsupported) return Failure(listed.error());
  if (!listed)
    return Fail(ErrorCode::kInvalidArgument, "pass --variant with a word of the file's name");
  std::vector<std::string> names;
  std::istringstream lines(*listed);
  for (std::string line; std::getline(lines, line);)
    names.push_back(folder / Path(line).lexically_relative(scratch));
  return names;
}

bool IsSetting(const Path& path, const Path& graphs) {
  const Path folder = path.parent_path();
  const bool is_near = folder.empty() || folder == graphs || folder == graphs.parent_path() ||
                       IsModuleFolder(folder.filename()) || folder == "additional_chat_templates";
  return is_near && (path.extension() == ".json" || path.extension() == ".jinja");
}

// Kokoro has a file for each voice.
bool IsVoice(const Path& path, const Path& graphs) {
  const Path folder = path.parent_path();
  return HasExtension(path, ".bin") &&
         (folder == graphs / "voices" || folder == graphs.parent_path() / "voices");
}

}  // namespace

bool IsModuleFolder(const Path& folder) {
  const std::string& name = folder.native();
  const size_t digits = name.find_first_not_of("0123456789");
  return !folder.has_parent_path() &&
         (name.ends_with("Pooling") || (digits > 0 && digits < name.size() && name[digits] == '_'));
}

bool IsGraph(const HubFile& file) { return HasExtension(file.path, ".onnx"); }

Result<Path> NarrowTo(const Path& wanted, std::vector<HubFile>& all) {
  Path folder = NormalFolder(wanted);
  if (std::ranges::any_of(all,
                          [&](const HubFile& file) { return file.path.parent_path() == folder; }))
    return folder;
  std::vector<std::string> graphs;
  for (const HubFile& file : all) {
    if (IsGraph(file) &&
        (file.path == wanted || file.path.filename() == wanted || file.path.stem() == wanted))
      graphs.push_back(file.path);
  }
  HEARTH_REQUIRE(!graphs.empty(), "the repository has no ONNX file or model's folder named {}",
                 wanted.string());
  HEARTH_REQUIRE(graphs.size() == 1, "name one of {}", fmt::join(graphs, ", "));
  std::erase_if(all, [&](const HubFile& file) {
    return (IsGraph(file) && file.path != graphs[0]) || HasExtension(file.path, ".safetensors");
  });
  return Path(graphs[0]).parent_path();
}

Result<ChosenFiles> ChooseFiles(const std::vector<HubFile>& all, const std::optional<Path>& folder,
                                const std::string& variant, const Path& scratch, bool quiet) {
  ChosenFiles chosen;
  HEARTH_ASSIGN(chosen.folder, FolderOfGraphs(all, folder));
  HEARTH_ASSIGN(const auto names, GraphPaths(all, chosen.folder, variant, scratch, quiet));
  for (const HubFile& file : all) {
    // External data is named after its graph: model.onnx_data, model.onnx.data, model.data.
    const auto belongs = [&](const std::string& graph) {
      return file.path.string().starts_with(graph) ||
             file.path == Path(graph).replace_extension(".data");
    };
    if (IsSetting(file.path, chosen.folder) || IsVoice(file.path, chosen.folder)) {
      chosen.files.push_back(file);
    } else if (std::ranges::any_of(names, belongs)) {
      (IsGraph(file) ? chosen.files : chosen.weights).push_back(file);
    }
  }
  return chosen;
}

std::optional<ChosenFiles> ChooseCheckpoint(const std::vector<HubFile>& all,
                                            const std::optional<Path>& folder) {
  ChosenFiles chosen{NormalFolder(folder.value_or(""))};
  // The same weights may be there twice: whole and in shards, or under another tool's names.
  for (const std::string_view start : {"model.safetensors", "model", ""}) {
    for (const HubFile& file : all) {
      const std::string name = file.path.filename();
      if (file.path.parent_path() == chosen.folder && HasExtension(file.path, ".safetensors") &&
          (start.ends_with(".safetensors") ? name == start : name.starts_with(start))) {
        chosen.weights.push_back(file);
      }
    }
    if (!chosen.weights.empty()) break;
  }
  for (const HubFile& file : all) {
    if (IsSetting(file.path.lexically_relative(chosen.folder), "")) chosen.files.push_back(file);
  }
  if (chosen.weights.empty() ||
      std::ranges::count(all, chosen.folder / "config.json", &HubFile::path) == 0) {
    return std::nullopt;
  }
  return chosen;
}

}  // namespace hearth
