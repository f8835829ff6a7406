#include "engine/tasks/generate/drafter.h"

#include <algorithm>

namespace hearth {
namespace {

// A longer match predicts no better, and the cap keeps the search linear in the context.
constexpr size_t kLongestMatch = 24;

// How far one guess moves the hit rate of its class: the memory is about a dozen guesses.
constexpr float kLearningRate = 0.08F;

// Near the break-even point there is nothing to win, and one lucky hit should not start drafting.
constexpr float kChanceMargin = kLearningRate;

// In units of a one-row step. Up to three rows hide behind the wait for the weights; after that
// arithmetic sets the pace.
float StepCost(int rows) {
  const auto count = static_cast<float>(rows);
  return rows <= 3 ? 0.9F + 0.1F * count : 0.45F + 0.25F * count;
}

size_t LengthClass(size_t length) {
  if (length <= 3) return length - 1;
  return length <= 5 ? 3 : length <= 9 ? 4 : length < kLongestMatch ? 5 : 6;
}

}  // namespace

bool SpeculationPolicy::AddIfWorthwhile(float chance) {
  const float cautious_tokens = tokens_ + chance - kChanceMargin;
  if (cautious_tokens * StepCost(rows_) <= tokens_ * StepCost(rows_ + 1)) return false;
  ++rows_;
  tokens_ += chance;
  return true;
}

Drafter::Drafter() : hit_rates_{0.1F, 0.35F, 0.5F, 0.65F, 0.8F, 0.88F, 0.93F} {}

void Drafter::Observe(std::span<const TokenId> context) {
  if (length_ > 0) {
    const bool hit = context[source_] == context.back();
    float& rate = hit_rates_[LengthClass(length_)];
    rate += kLearningRate * ((hit ? 1.F : 0.F) - rate);
    if (hit) {  // The longest match, extended, is still the longest.
      ++source_;
      ++length_;
      return;
    }
  }
  FindMatch(context);
}

// A scan takes microseconds for thousands of tokens, so an index would not pay for its memory.
void Drafter::FindMatch(std::span<const TokenId> context) {
  length_ = 0;
  const size_t size = context.size();
  for (size_t source = size - 1; source > length_ && length_ < kLongestMatch; --source) {
    const size_t most = std::min(source, kLongestMatch);
    size_t length = 0;
    while (length < most && context[source - 1 - length] == context[size - 1 - length]) ++length;
    if (length > length_) {
      length_ = length;
      source_ = source;
    }
  }
}

float Drafter::HitRate(size_t match_length) const { return hit_rates_[LengthClass(match_length)]; }

void Drafter::Draft(std::span<const TokenId> context, int limit, SpeculationPolicy& policy,
                    std::vector<TokenId>& draft) const {
  if (length_ == 0) return;
  // A match that runs into the end of the context repeats with this period.
  const size_t period = context.size() - source_;
  float chance = 1;
  for (int i = 0; i < limit; ++i) {
    chance *= HitRate(length_ + i);
    if (!policy.AddIfWorthwhile(chance)) return;
    draft.push_back(context[source_ + i % period]);
  }
}

}  // namespace hearth
