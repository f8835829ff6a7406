#include "engine/tasks/generate/ngram_drafter.h"

#include <algorithm>

namespace hearth {
namespace {

// A longer match predicts no better, and the cap keeps the search linear in the context.
constexpr size_t kLongestMatch = 24;

size_t LengthClass(size_t length) {
  if (length <= 3) return length - 1;
  return length <= 5 ? 3 : length <= 9 ? 4 : length < kLongestMatch ? 5 : 6;
}

}  // namespace

NgramDrafter::NgramDrafter()
    : hit_rates_{{{0.1F}, {0.35F}, {0.5F}, {0.65F}, {0.8F}, {0.88F}, {0.93F}}} {}

void NgramDrafter::Observe(std::span<const TokenId> context) {
  if (length_ > 0) {
    const bool hit = context[source_] == context.back();
    hit_rates_[LengthClass(length_)].Score(hit);
    if (hit) {  // The longest match, extended, is still the longest.
      ++source_;
      ++length_;
      return;
    }
  }
  FindMatch(context);
}

// A scan takes microseconds for thousands of tokens, so an index would not pay for its memory.
void NgramDrafter::FindMatch(std::span<const TokenId> context) {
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

float NgramDrafter::ChanceOf(size_t match_length) const {
  return hit_rates_[LengthClass(match_length)].value;
}

void NgramDrafter::Draft(std::span<const TokenId> context, int limit, SpeculationPolicy& policy,
                         std::vector<TokenId>& draft) const {
  if (length_ == 0) return;
  // A match that runs into the end of the context repeats with this period.
  const size_t period = context.size() - source_;
  float chance = 1;
  for (int i = 0; i < limit; ++i) {
    chance *= ChanceOf(length_ + i);
    if (!policy.AddIfWorthwhile(chance)) return;
    draft.push_back(context[source_ + i % period]);
  }
}

}  // namespace hearth
