#pragma once

#include <array>

#include "engine/kernels/panel_layout.h"

namespace hearth {

// One for each row of a panel: the search runs on all of them at once, in vector registers.
using PanelFloats = std::array<float, kPanelRows>;
using WeightBlock = std::array<PanelFloats, kBlockColumns>;

// Replaces the finite weights by signed integers, whose two low bits are the residual if the format
// has one. Returns each row's scale, which float16 holds exactly: from the rounding, of those
// tried, with the least squared error.
PanelFloats QuantizeBlock(const QuantizedFormat& format, WeightBlock& block);

}  // namespace hearth
