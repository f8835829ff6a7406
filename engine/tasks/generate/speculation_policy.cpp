#include "engine/tasks/generate/speculation_policy.h"

#include <algorithm>

namespace hearth {
namespace {

// Near the break-even point there is nothing to win, and one lucky hit should not start drafting.
constexpr float kChanceMargin = HitRate::kLearningRate;

}  // namespace

StepCosts StepCosts::OfKernelSet(std::string_view name) {
  // With 32 wide registers, eight rows share one pass through the weights.
  if (name.starts_with("avx512"))
    return {.cheap_rows = 8, .cheap_row = 0.04F, .further_row = 0.15F};
  return {};
}

float StepCosts::Of(int rows) const {
  const int cheap = std::min(rows, cheap_rows);
  return 1 + cheap_row * static_cast<float>(cheap - 1) +
         further_row * static_cast<float>(rows - cheap);
}

bool SpeculationPolicy::AddIfWorthwhile(float chance) {
  const float cautious_tokens = tokens_ + chance - kChanceMargin;
  if (rows_ == most_rows_ || cautious_tokens <= speed() * (costs_.Of(rows_ + 1) + guessing_cost_))
    return false;
  ++rows_;
  tokens_ += chance;
  return true;
}

}  // namespace hearth
