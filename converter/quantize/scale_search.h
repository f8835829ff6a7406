#pragma once

#include <array>

#include "engine/kernels/panel_layout.h"

namespace hearth {

// One for each row of a panel: the search runs on all of them at once, in vector registers.
using PanelFloats = std::array<float, kPanelRows>;
using WeightBlock = std::array<PanelFloats, kBlockColumns>;

// Replaces the finite weights by signed integers of `bits`, and returns each row's scale, which
// float16 holds exactly. Of the scales tried, it is the one with the least squared error.
PanelFloats QuantizeBlock(int bits, WeightBlock& block);

}  // namespace hearth
