// How far a mask must be checked at every position.
//
// A mask is made of positions, lengths and constants. If it only moves, adds and compares them, it
// can single out no position beyond the sum of its constants, and past there a sample tells all.
#pragma once

#include <set>

#include "converter/lift/prober.h"

namespace hearth {

struct MaskHorizon {
  int64_t positions = 0;      // The whole context, if the mask is made in any other way.
  std::set<int64_t> lengths;  // Total lengths around its constants, where it may start to differ.
};

MaskHorizon FindMaskHorizon(Prober& prober, std::span<const ValueId> masks, int64_t context);

}  // namespace hearth
