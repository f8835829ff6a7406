// Where a model's files are.
#pragma once

#include <vector>

#include "engine/base/file.h"
#include "engine/base/result.h"

namespace hearth {

struct ModelFiles {
  Path graph;
  // Where to look for tokenizer and configuration files, in order.
  std::vector<Path> folders;
  std::vector<Path> weights;
};

// `source` is an ONNX file or an export's folder. A relative path in `weights` may count from the
// graph's folder.
Result<ModelFiles> FindModelFiles(const Path& source, const std::vector<Path>& weights);

}  // namespace hearth
