// Finds up to which position an attention mask must be checked exhaustively.
//
// A mask is computed from positions, lengths and constants. If it only moves, adds and compares
// them, it cannot treat any position beyond the sum of its constants specially, so past that
// horizon a sample of positions is enough.
#pragma once

#include <set>

#include "converter/lift/prober.h"

namespace hearth {

struct MaskHorizon {
  // The horizon. It is the whole context if the mask is computed in any other way.
  int64_t positions = 0;
  // Sequence lengths near the mask's constants, at which the mask may change its behaviour.
  std::set<int64_t> lengths;
};

MaskHorizon FindMaskHorizon(Prober& prober, std::span<const ValueId> masks, int64_t context);

}  // namespace hearth
