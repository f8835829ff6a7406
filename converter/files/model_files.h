// Where a model's files are.
#pragma once

#include <vector>

#include "engine/base/file.h"
#include "engine/base/result.h"

namespace hearth {

struct ModelFiles {
  std::vector<Path> graphs;  // One graph, or an encoder and its decoders.
  // Where to look for tokenizer and configuration files, in order.
  std::vector<Path> folders;
  std::vector<Path> weights;
};

// `source` is an ONNX file or an export's folder. A path in `weights` may be relative to the
// graph's folder. `variant`, if not empty, is a word that chooses among a folder's files.
Result<ModelFiles> FindModelFiles(const Path& source, const std::string& variant,
                                  const std::vector<Path>& weights);

}  // namespace hearth
