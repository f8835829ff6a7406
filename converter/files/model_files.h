// Where a model's files are.
#pragma once

#include <optional>
#include <vector>

#include "engine/base/file.h"
#include "engine/base/result.h"

namespace hearth {

struct ModelFiles {
  std::vector<Path> graphs;  // One graph, or an encoder, its decoders and any embedding graph.
  // Where to look for tokenizer and configuration files, in order.
  std::vector<Path> folders;
  std::vector<Path> weights;
  std::optional<Path> checkpoint;  // The folder of a config.json and safetensors. Then no graphs.
};

// `source` is an ONNX file, a checkpoint's config.json, or a folder with either; ONNX comes first.
// A path in `weights` may be relative to the graph's folder. `variant`, if not empty, is a word
// that chooses among a folder's files.
Result<ModelFiles> FindModelFiles(const Path& source, const std::string& variant,
                                  const std::vector<Path>& weights);

// What a package of `graphs` graphs calls the one from `file`.
std::string GraphName(const Path& file, size_t graphs);

}  // namespace hearth
