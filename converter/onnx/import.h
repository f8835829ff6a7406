#pragma once

#include <vector>

#include "converter/graph/graph.h"
#include "converter/onnx/weight_source.h"
#include "engine/base/file.h"
#include "engine/base/result.h"

namespace hearth {

// Reads an ONNX file into one flat, verified graph, whatever the order of its nodes. Constant nodes
// become constants, local functions are inlined, and If, Loop and Scan are flattened. A weight that
// cannot be loaded gets the reason in Constant::absence.
Result<Graph> ImportOnnx(const Path& path, GivenWeights& weights);

}  // namespace hearth
