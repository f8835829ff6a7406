#include "engine/fused/cpu/refine_largest.h"

#include <functional>
#include <limits>

#include "engine/fused/plan/operation.h"

namespace hearth {
namespace {

using plan::kPiles;
using plan::kRefinedPiles;

constexpr int kPilesPerTask = 130;

}  // namespace

void RefineLargest(const Step& step, const QuantizedMatrix& matrix, const Rows& input,
                   const Rows& out) {
  for (int row = 0; row < step.Count(out); ++row) {
    float* values = step.Row(out, row);
    auto* x = reinterpret_cast<float*>(step.scratch);
    matrix.TransformInput(step.Row(input, row), x);
    std::array<float, kPiles> maxima;
    maxima.fill(-std::numeric_limits<float>::infinity());
    for (int start = 0; start < out.width; start += kPiles) {
      const int count = std::min(kPiles, out.width - start);
      for (int pile = 0; pile < count; ++pile) {
        maxima[pile] = std::max(maxima[pile], values[start + pile]);
      }
    }
    std::array<float, kPiles> ranked = maxima;
    std::nth_element(ranked.begin(), ranked.begin() + kRefinedPiles, ranked.end(), std::greater());
    const float threshold = ranked[kRefinedPiles];

    step.threads->For(kPiles / kPilesPerTask, [&](int task, int /*thread*/) {
      for (int pile = task * kPilesPerTask; pile < (task + 1) * kPilesPerTask; ++pile) {
        if (maxima[pile] <= threshold) continue;
        for (int at = pile; at < out.width; at += kPiles) {
          if (values[at] > threshold) values[at] += matrix.ResidualProduct(at, x);
        }
      }
    });
  }
}

}  // namespace hearth
