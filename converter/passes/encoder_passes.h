// Passes for transformers on the generic path, whose shapes may be open. The nodes that they
// replace stay in the graph as dead nodes, for `hearth run --dump`.
#pragma once

#include "converter/graph/graph.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {

// Exporters compute the same sizes again in every layer. This computes each value once, and removes
// the reshapes that change nothing. Returns whether some sizes became constants.
bool SimplifyShapes(Graph& graph, const OperatorSet& operators);

// Fuses two products around a softmax into hearth.Attention, with their scales, their transposes
// and an added mask. With `may_round`, the operator may compute in 16 bits.
Status FuseMaskedAttention(Graph& graph, bool may_round);

}  // namespace hearth
