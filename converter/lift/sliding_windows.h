// Checks that each attention's masks are causal, and finds its sliding window.
#pragma once

#include "converter/lift/tracer.h"

namespace hearth {

// A score or a mask at or below this hides a key. Float16 exports clamp theirs to -10,000.
inline constexpr float kHiddenScore = -9000;

// Each token must see itself and an unbroken run of earlier tokens. The length of that run is the
// sliding window, which is set on each attention of `lifted`. Returns the context length for which
// the masks were checked: `context`, or less if checking that far would take too long.
Lifted<int> FindSlidingWindows(Prober& prober, const DeferredChecks& checks, int context,
                               Graph& lifted);

}  // namespace hearth
