// From an imported graph to one that a package can hold, on the fused path if it can be lifted.
#pragma once

#include "converter/graph/graph.h"
#include "converter/quantize/formats.h"
#include "converter/report.h"
#include "engine/ops/onnx/operator_set.h"

namespace hearth {

struct CompileOptions {
  const OperatorSet& operators;
  const OpContext& context;
  Quantization quantization;
  bool needs_weights;
  std::optional<int> stated_context;  // By the model's configuration files.
};

// Adds every problem that it finds to the report, and says which path the graph takes. The graph
// is finished only if the report is then ok.
Status Compile(Graph& graph, const CompileOptions& options, Report& report);

}  // namespace hearth
