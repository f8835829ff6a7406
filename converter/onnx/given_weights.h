// What `--weights` names: safetensors files, and folders with a file for each tensor.
#pragma once

#include <span>
#include <vector>

#include "converter/onnx/safetensors.h"

namespace hearth {

struct GivenWeights {
  // Each path is a .safetensors file, the index of several, or a folder.
  static Result<GivenWeights> Open(std::span<const Path> paths);

  NamedTensors tensors;
  std::vector<Path> files;    // That the tensors are in.
  std::vector<Path> folders;  // Those without safetensors.
};

// What nntrainer calls the file of raw float32 that holds an initializer.
std::string BinFileName(std::string_view initializer);

// `location` within `folder`. Its text may not lead out of it, though the folder's links may.
Result<Path> PathWithin(const Path& folder, std::string_view location);

}  // namespace hearth
