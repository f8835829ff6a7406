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
  // From the graph's name to a tensor's. With ".T" after it, that tensor is transposed.
  std::map<std::string, std::string, std::less<>> bindings;
};

// Serves all of a model's graphs, and remembers what they took, so that nothing given is dropped.
class GivenWeights {
 public:
  // Each path is a .safetensors file, the index of several, or a folder.
  static Result<GivenWeights> Open(WeightOptions options);

  const WeightOptions& options() const { return options_; }
  const NamedTensors& tensors() const { return tensors_; }
  bool has_folders() const { return !folders_.empty(); }
  std::vector<Path> Files() const;

  // Finds a file in the folders without safetensors.
  std::optional<Path> FindInFolders(std::string_view location) const;

  // Notes that the graph's weight of that name comes from a tensor, or from a file of a folder.
  void TakeTensor(const std::string& weight, std::string_view tensor);
  void TakeFile(const std::string& weight, std::string_view location);

  // Refuses a binding that no graph has a weight for.
  Status CheckBindings() const;
  // `read` has the weights that an output depends on. Refuses a file or a folder that gives none of
  // them, and an adapter. Returns a warning for each file that has other tensors to spare.
  Result<std::vector<std::string>> CheckUsed(const std::set<std::string>& read) const;

 private:
  Status AddFile(const Path& file);
  std::optional<std::pair<Path, Path>> Locate(std::string_view location) const;

  WeightOptions options_;
  NamedTensors tensors_;
  std::map<Path, std::vector<std::string>> files_;  // With the names of their tensors.
  std::vector<Path> folders_;
  // By the graph's name for the weight.
  std::set<std::pair<std::string, std::string>> taken_tensors_;
  std::set<std::pair<std::string, Path>> taken_folders_;
};

// What nntrainer calls the file of raw float32 that holds an initializer.
std::string BinFileName(std::string_view initializer);

// `location` within `folder`. Its text may not lead out of it, though the folder's links may.
Result<Path> PathWithin(const Path& folder, std::string_view location);

}  // namespace hearth
