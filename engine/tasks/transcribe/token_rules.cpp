#include "engine/tasks/transcribe/token_rules.h"

#include <algorithm>
#include <numeric>

#include "engine/tasks/generate/logit_processor.h"

namespace hearth {
namespace {

void Forbid(std::span<float> logits) { std::ranges::fill(logits, kForbidden); }

}  // namespace

void TokenRules::ComputeSoftmax(std::span<const float> logits) {
  probabilities_.resize(logits.size());
  kernels_.softmax(logits.data(), static_cast<int>(logits.size()), probabilities_.data());
}

float TokenRules::NoSpeechProbability(std::span<const float> logits) {
  ComputeSoftmax(logits);
  return probabilities_[info_.tokens.no_speech];
}

const Language& TokenRules::LikeliestLanguage(std::span<const float> logits) const {
  return *std::ranges::max_element(
      info_.languages, {}, [&](const Language& language) { return logits[language.token]; });
}

// Timestamps come in pairs around text, and never go back.
void TokenRules::ApplyTimestampRules(std::span<float> logits,
                                     std::span<const TokenId> chosen) const {
  const TokenId zero = info_.tokens.no_timestamps + 1;
  const std::span times = logits.subspan(zero);
  if (chosen.empty()) {
    Forbid(logits.first(zero));
    return Forbid(times.subspan(info_.latest_first_timestamp + 1));
  }
  const bool after_time = chosen.back() >= zero;
  const bool ends_segment = after_time && chosen.size() > 1 && chosen.end()[-2] < zero;
  if (after_time) Forbid(ends_segment ? logits.first(info_.tokens.end) : times);
  const TokenId latest = std::max(zero, std::ranges::max(chosen));
  Forbid(times.first(latest - zero + (ends_segment ? 0 : 1)));
}

void TokenRules::Apply(std::span<const TokenId> chosen, bool timestamps, std::span<float> logits) {
  const TokenId end = info_.tokens.end, zero = info_.tokens.no_timestamps + 1;
  Forbid(logits.subspan(timestamps ? zero + kEncoderPositions + 1 : zero));
  Forbid(logits.subspan(end + 1, zero - end - 1));
  if (timestamps) ApplyTimestampRules(logits, chosen);
  ComputeSoftmax(logits);
  // Neighbouring times share their probability, so they count together against any other token.
  const auto times = probabilities_.begin() + zero;
  const float timed = std::accumulate(times, probabilities_.end(), 0.0f);
  const bool must_time = timestamps && std::all_of(probabilities_.begin(), times,
                                                   [&](float other) { return other < timed; });
  if (must_time) Forbid(logits.first(zero));
  left_ = must_time ? timed : 1;
}

}  // namespace hearth
