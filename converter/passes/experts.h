// Rewrites a mixture of experts, however it was exported, as a router made of ONNX operators and
// one hearth.Experts node.
#pragma once

#include <vector>

#include "converter/graph/graph.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {

// Rewrites MoE and QMoE nodes, and returns a problem for each node that it could not rewrite. With
// `for_cuda`, a QMoE's weights are taken to be in CUDA's order unless the node says otherwise.
Result<std::vector<Problem>> LowerMixtures(Graph& graph, bool for_cuda);

// Rewrites loops over the experts that a tracing exporter unrolled. Returns whether it found any.
Result<bool> FuseExpertLoops(Graph& graph, const OperatorSet& operators, const OpContext& context);

}  // namespace hearth
