// What `--weights` names: safetensors files, and folders with a file for each tensor.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "converter/onnx/safetensors.h"

namespace hearth {

struct WeightOptions {
  std::vector<Path> paths;
  // Maps a weight's name in the graph to a tensor's name. A ".T" suffix transposes the tensor.
  std::map<std::string, std::string, std::less<>> bindings;
};

// Serves all of a model's graphs, and records what they use, so that no given weight is silently
// ignored.
class GivenWeights {
 public:
  // Each path is a .safetensors file, an index of several such files, or a folder.
  static Result<GivenWeights> Open(WeightOptions options);

  const WeightOptions& options() const { return options_; }
  const NamedTensors& tensors() const { return tensors_; }
  bool has_folders() const { return !folders_.empty(); }
  std::vector<Path> Files() const;

  // Looks for a file in those given folders that hold no safetensors.
  std::optional<Path> FindInFolders(std::string_view location) const;

  // Records that the graph's weight `weight` comes from a tensor, or from a file in a folder.
  void TakeTensor(const std::string& weight, std::string_view tensor);
  void TakeFile(const std::string& weight, std::string_view location);

  // Refuses a binding whose weight is in no graph.
  Status CheckBindings() const;
  // `read` names the weights that an output depends on. Refuses a file or a folder that supplies
  // none of them, and an adapter such as LoRA. Returns a warning for each file with unused tensors.
  Result<std::vector<std::string>> CheckUsed(const std::set<std::string>& read) const;

 private:
  Status AddFile(const Path& file);
  std::optional<std::pair<Path, Path>> Locate(std::string_view location) const;

  WeightOptions options_;
  NamedTensors tensors_;
  std::map<Path, std::vector<std::string>> files_;  // With the names of their tensors.
  std::vector<Path> folders_;
  // The first of each pair is the weight's name in the graph.
  std::set<std::pair<std::string, std::string>> taken_tensors_;
  std::set<std::pair<std::string, Path>> taken_folders_;
};

// nntrainer's name for the raw float32 file that holds an initializer.
std::string BinFileName(std::string_view initializer);

// Joins `folder` and `location`. `location` itself may not lead out of the folder, but symbolic
// links in the folder may.
Result<Path> PathWithin(const Path& folder, std::string_view location);

}  // namespace hearth
