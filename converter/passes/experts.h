// Mixtures of experts, however they are written, as a router of ONNX's operators and one
// hearth.Experts.
#pragma once

#include <vector>

#include "converter/graph/graph.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {

// MoE and QMoE nodes. Gives those that it had to leave. With `for_cuda`, a QMoE that does not say
// otherwise has weights in CUDA's order.
Result<std::vector<Problem>> LowerMixtures(Graph& graph, bool for_cuda);

// Loops that a tracer has unrolled over the experts. Gives whether it found any.
Result<bool> FuseExpertLoops(Graph& graph, const OperatorSet& operators, const OpContext& context);

}  // namespace hearth
