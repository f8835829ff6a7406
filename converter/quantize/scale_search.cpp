#include "converter/quantize/scale_search.h"

#include <algorithm>
#include <cmath>

namespace hearth {
namespace {

// The values that a format can give, in steps: each integer from `lowest`, less `shift`.
struct Grid {
  float lowest;
  float shift;
  float steps_per_scale;
  // The weight of largest magnitude is tried at this level, then at ever lower ones. Beyond the
  // grid it is clipped, which gives the others finer steps.
  float first_target;
  float target_step;

  float Nearest(float level) const {
    constexpr float kRounder = 0x1.8p23f;
    return std::min(std::max(level + shift, lowest), -lowest - 1) + kRounder - kRounder;
  }
};

constexpr int kTargets = 13;
constexpr Grid kFourBits = {-8, 0, 1, -6.5f, 0.25f};
constexpr Grid kWithResiduals = {-32, 1.5f, 4, -30.5f, 1.0f / 3};
constexpr Grid kEightBits = {-128, 0, 1, -122, 0.5f};

// The grid reaches further below zero than above, so the scale takes the sign that puts the
// extreme weight there.
PanelFloats Extremes(const WeightBlock& block) {
  PanelFloats extreme{};
  for (const PanelFloats& column : block) {
    for (int row = 0; row < kPanelRows; ++row) {
      extreme[row] = std::abs(column[row]) > std::abs(extreme[row]) ? column[row] : extreme[row];
    }
  }
  return extreme;
}

PanelFloats BestSteps(const Grid grid, const WeightBlock& block) {
  const PanelFloats extreme = Extremes(block);
  PanelFloats steps{};
  PanelFloats least_error{};
  for (int attempt = 0; attempt < kTargets; ++attempt) {
    const float target = grid.first_target - grid.target_step * static_cast<float>(attempt);
    PanelFloats inverse;
    for (int row = 0; row < kPanelRows; ++row) {
      inverse[row] = std::abs(extreme[row]) > 1e-30f ? target / extreme[row] : 0;
    }
    // Sums over the misses, not the weights: at 8 bits the error is below the weights' rounding.
    PanelFloats miss_squares{}, miss_products{}, level_squares{};
    for (const PanelFloats& column : block) {
      for (int row = 0; row < kPanelRows; ++row) {
        const float exact = column[row] * inverse[row];
        const float level = grid.Nearest(exact) - grid.shift;
        miss_squares[row] += (exact - level) * (exact - level);
        miss_products[row] += (exact - level) * level;
        level_squares[row] += level * level;
      }
    }
    for (int row = 0; row < kPanelRows; ++row) {
      if (inverse[row] == 0) continue;
      // Least squares moves the step by `stretch` for these levels.
      const float stretch = miss_products[row] / level_squares[row];
      const float error = (miss_squares[row] - stretch * miss_products[row]) / (target * target);
      if (attempt > 0 && error >= least_error[row]) continue;
      least_error[row] = error;
      // Least squares shrinks the weights as a whole, which a deep network compounds. This step
      // leaves their projection on the originals at full length.
      const float projection = level_squares[row] + miss_products[row];
      steps[row] = (1 + (miss_products[row] + miss_squares[row]) / projection) / inverse[row];
    }
  }
  return steps;
}

}  // namespace

PanelFloats QuantizeBlock(const QuantizedFormat& format, WeightBlock& block) {
  const Grid grid = format.residuals ? kWithResiduals : format.bits == 4 ? kFourBits : kEightBits;
  PanelFloats scales = BestSteps(grid, block);
  PanelFloats inverse;
  for (int row = 0; row < kPanelRows; ++row) {
    scales[row] = HalfToFloat(FloatToHalf(scales[row] * grid.steps_per_scale));
    inverse[row] = scales[row] != 0 ? grid.steps_per_scale / scales[row] : 0;
  }
  for (PanelFloats& column : block) {
    for (int row = 0; row < kPanelRows; ++row)
      column[row] = grid.Nearest(column[row] * inverse[row]);
  }
  return scales;
}

}  // namespace hearth
