// Runs a trace's deferred checks by probing out to the end of the context, a few rows at a time.
#pragma once

#include "converter/lift/tracer.h"

namespace hearth {

// Fills in the position tables of `lifted` and the sliding window of each attention. Returns the
// context length for which both are valid. That can be less than `wanted`: a table may end, or its
// rows may change with the sequence length, as LongRoPE's do.
Lifted<int> RunDeferredChecks(Prober& prober, const DeferredChecks& checks, int wanted,
                              Graph& lifted);

}  // namespace hearth
