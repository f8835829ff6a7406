#pragma once

#include "converter/graph/graph.h"
#include "converter/report/diagnostics.h"

namespace hearth {

// Reports each input and weight that Hearth cannot use, at the first node that reads it. If
// `needs_weights` is false, a weight whose file is missing is only a warning.
void CheckSources(const Graph& graph, bool needs_weights, Diagnostics& diagnostics);

}  // namespace hearth
