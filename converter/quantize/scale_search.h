// Quantizes a block of weights, searching for the scale with the least error.
#pragma once

#include <array>

#include "engine/kernels/panel_layout.h"

namespace hearth {

// A float for each row of a panel. The search runs on all the rows at once, in vector registers.
using PanelFloats = std::array<float, kPanelRows>;
using WeightBlock = std::array<PanelFloats, kBlockColumns>;

// Replaces the weights, which must be finite, with signed integers. If the format has residuals,
// they are the two low bits. Returns each row's scale, which float16 holds exactly. The scale comes
// from the candidate rounding with the least squared error.
PanelFloats QuantizeBlock(const QuantizedFormat& format, WeightBlock& block);

}  // namespace hearth
