#include "converter/quantize/scale_search.h"

#include <algorithm>
#include <cmath>

namespace hearth {
namespace {

// Where the weight of largest magnitude may land, as distances beyond the lowest integer. Going
// beyond clips it to give the others finer steps; at 8 bits that never pays.
struct Candidates {
  float first;
  float step;
  int count;
};
constexpr Candidates kFourBits = {-1.5f, 0.25f, 13};
constexpr Candidates kEightBits = {-6.0f, 0.5f, 13};

float Round(float x, float lowest) {
  constexpr float kRounder = 0x1.8p23f;
  return std::min(std::max(x, lowest), -lowest - 1) + kRounder - kRounder;
}

}  // namespace

PanelFloats QuantizeBlock(int bits, WeightBlock& block) {
  const auto lowest = static_cast<float>(-(1 << (bits - 1)));
  // The integers reach one further below zero than above, so the scale takes the sign that puts
  // the extreme weight there.
  PanelFloats extreme{};
  for (const PanelFloats& column : block) {
    for (int row = 0; row < kPanelRows; ++row) {
      extreme[row] = std::abs(column[row]) > std::abs(extreme[row]) ? column[row] : extreme[row];
    }
  }
  PanelFloats scales{};
  PanelFloats best_fit{};
  const Candidates candidates = bits == 4 ? kFourBits : kEightBits;
  for (int candidate = 0; candidate < candidates.count; ++candidate) {
    const float target =
        lowest - candidates.first - candidates.step * static_cast<float>(candidate);
    PanelFloats inverse;
    for (int row = 0; row < kPanelRows; ++row) {
      inverse[row] = std::abs(extreme[row]) > 1e-30f ? target / extreme[row] : 0;
    }
    // Sums over the misses, not the weights: at 8 bits the error is below the weights' rounding.
    PanelFloats miss_squares{}, miss_products{}, code_squares{};
    for (const PanelFloats& column : block) {
      for (int row = 0; row < kPanelRows; ++row) {
        const float exact = column[row] * inverse[row];
        const float code = Round(exact, lowest);
        miss_squares[row] += (exact - code) * (exact - code);
        miss_products[row] += (exact - code) * code;
        code_squares[row] += code * code;
      }
    }
    for (int row = 0; row < kPanelRows; ++row) {
      if (code_squares[row] == 0) continue;
      // Least squares moves the scale by `stretch` for these codes.
      const float stretch = miss_products[row] / code_squares[row];
      const float error = (miss_squares[row] - stretch * miss_products[row]) / (target * target);
      if (candidate > 0 && error >= best_fit[row]) continue;
      best_fit[row] = error;
      scales[row] = (1 + stretch) / inverse[row];
    }
  }
  PanelFloats inverse;
  for (int row = 0; row < kPanelRows; ++row) {
    scales[row] = HalfToFloat(FloatToHalf(scales[row]));
    inverse[row] = scales[row] != 0 ? 1 / scales[row] : 0;
  }
  for (PanelFloats& column : block) {
    for (int row = 0; row < kPanelRows; ++row)
      column[row] = Round(column[row] * inverse[row], lowest);
  }
  return scales;
}

}  // namespace hearth
