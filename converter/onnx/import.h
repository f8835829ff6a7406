#pragma once

#include <optional>

#include "converter/graph/graph.h"
#include "engine/base/file.h"
#include "engine/base/result.h"

namespace hearth {

// Reads an ONNX file into a verified graph, whatever the order of its nodes. Constant nodes become
// constants. A tensor in `weights`, a safetensors file, stands in for the initializer or the input
// of its name.
Result<Graph> ImportOnnx(const Path& path, const std::optional<Path>& weights);

}  // namespace hearth
