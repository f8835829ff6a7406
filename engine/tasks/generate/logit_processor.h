// Applies a model's LogitRules and the repetition penalty to a row of logits, in transformers'
// order.
//
// The result depends only on the tokens so far, so speculation and cache hits do not change it.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/package/generation_defaults.h"

namespace hearth {

// The logit of a forbidden token. It is finite at any temperature, as the sampler requires.
inline constexpr float kForbidden = -1e30f;

Status CheckLogitRules(const LogitRules& rules, int vocabulary_size);

// Fails if every token is forbidden.
Status CheckSomeTokenIsLeft(std::span<const float> logits);

class LogitProcessor {
 public:
  struct Lengths {
    int prompt;
    int final;  // The length of prompt plus answer at which generation must stop.
  };

  // `rules` must have passed CheckLogitRules, and `end_tokens` must be in the vocabulary. The rules
  // on the encoder's tokens apply to `source`, or without one to the prompt.
  LogitProcessor(LogitRules rules, float repetition_penalty, std::vector<TokenId> end_tokens,
                 Lengths lengths, std::span<const TokenId> source = {});

  // `tokens` are the prompt and the answer so far, and then `guesses` tokens that may be taken
  // back. Apart from guesses, each call's tokens must extend the previous call's.
  void Apply(std::span<const TokenId> tokens, std::span<float> logits, size_t guesses = 0);

  // The most logits that Apply lowers in a row that follows up to `length` tokens. Unset if it may
  // raise one, or if there is no such bound.
  std::optional<size_t> MostLowered(size_t length) const;

  // If not empty, the token that follows the first `length` tokens must be one of these.
  std::span<const TokenId> Forced(int length) const;

 private:
  void Penalize(std::span<const TokenId> tokens, size_t guesses, std::span<float> logits);
  void FavorEnds(int generated, std::span<float> logits) const;

  LogitRules rules_;
  float repetition_penalty_;
  std::vector<TokenId> end_tokens_;
  Lengths lengths_;
  std::vector<TokenId> source_;
  std::vector<TokenId> distinct_source_;

  // The distinct tokens, in order of first occurrence. Kept only if there is a penalty.
  std::vector<TokenId> seen_;
  std::vector<bool> is_seen_;
  size_t seen_in_prompt_ = 0;
  size_t tokens_read_ = 0;
};

// Forbids every token except `forced`. Does nothing if `forced` is empty.
void ForceTokens(std::span<const TokenId> forced, std::span<float> logits);

}  // namespace hearth
