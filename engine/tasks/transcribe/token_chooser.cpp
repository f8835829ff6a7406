#include "engine/tasks/transcribe/token_chooser.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/tasks/generate/logit_processor.h"
#include "engine/tasks/generate/sampler.h"

namespace hearth {
namespace {

void Forbid(std::span<float> logits) { std::ranges::fill(logits, kForbidden); }

}  // namespace

void TokenChooser::ComputeSoftmax(std::span<const float> logits) {
  probabilities_.resize(logits.size());
  kernels_.softmax(logits.data(), static_cast<int>(logits.size()), probabilities_.data());
}

float TokenChooser::NoSpeechProbability(std::span<const float> logits) {
  ComputeSoftmax(logits);
  return probabilities_[info_.tokens.no_speech];
}

const Language& TokenChooser::LikeliestLanguage(std::span<const float> logits) const {
  return *std::ranges::max_element(
      info_.languages, {}, [&](const Language& language) { return logits[language.token]; });
}

// Timestamps come in pairs around text, and never go back.
void TokenChooser::ApplyTimestampRules(std::span<float> logits, std::span<const TokenId> chosen) {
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

Result<TokenChooser::Choice> TokenChooser::Choose(std::span<float> logits,
                                                  std::span<const TokenId> chosen, bool timestamps,
                                                  float temperature, double draw) {
  const TokenId end = info_.tokens.end, zero = info_.tokens.no_timestamps + 1;
  logits = logits.first(timestamps ? zero + kEncoderPositions + 1 : zero);
  Forbid(logits.subspan(end + 1, zero - end - 1));
  for (const auto* list : {&info_.suppressed, &info_.suppressed_at_start}) {
    for (const TokenId id : *list) {
      if (id < std::ssize(logits) && (list == &info_.suppressed || chosen.empty()))
        logits[id] = kForbidden;
    }
  }
  if (timestamps) ApplyTimestampRules(logits, chosen);
  HEARTH_TRY(CheckSomeTokenIsLeft(logits));
  ComputeSoftmax(logits);
  // Neighbouring times share their probability, so they count together against any other token.
  const auto times = probabilities_.begin() + zero;
  const float timed = std::accumulate(times, probabilities_.end(), 0.0f);
  const bool must_time =
      std::none_of(probabilities_.begin(), times, [&](float other) { return other >= timed; });
  const TokenId first = timestamps && must_time ? zero : 0;
  HEARTH_ASSIGN(const TokenId token,
                Sampler().Sample(logits.subspan(first), {.temperature = temperature}, draw));
  return Choice{first + token, probabilities_[first + token] / (first == 0 ? 1 : timed)};
}

}  // namespace hearth
