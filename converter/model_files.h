// Where a model's files are.
#pragma once

#include <optional>
#include <vector>

#include "engine/base/file.h"
#include "engine/base/result.h"

namespace hearth {

struct ModelFiles {
  Path graph;
  // Where to look for tokenizer and configuration files, in order.
  std::vector<Path> folders;
};

// `source` is an ONNX file or an export's folder.
Result<ModelFiles> FindModelFiles(const Path& source, const std::optional<Path>& weights);

}  // namespace hearth
