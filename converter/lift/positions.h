// Answers a trace's questions by probing out to the end of the context, a few rows at a time.
#pragma once

#include "converter/lift/tracer.h"

namespace hearth {

// Gives `lifted` its tables of positions and its attentions their windows. Gives the length of
// context for which those hold, which is at most `wanted`: a table may end, or its rows may change
// with the total length, as LongRoPE's do.
Lifted<int> RunDeferredChecks(Prober& prober, const DeferredChecks& checks, int wanted,
                              Graph& lifted);

}  // namespace hearth
