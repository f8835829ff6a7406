// Applies a model's LogitRules and the repetition penalty to a row of logits, in transformers'
// order.
//
// What it does depends only on the tokens so far, so speculation and cache hits change nothing.
#pragma once

#include <span>
#include <vector>

#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/package/generation_defaults.h"

namespace hearth {

// The logit of a token that may not come. Finite, as the sampler needs, at any temperature.
inline constexpr float kForbidden = -1e30f;

Status CheckLogitRules(const LogitRules& rules, int vocabulary_size);

// Fails if every token is forbidden.
Status CheckSomeTokenIsLeft(std::span<const float> logits);

class LogitProcessor {
 public:
  struct Lengths {
    int prompt;
    int final;  // Of the prompt and the answer, when there is no more room.
  };

  // `rules` have passed their check, and `end_tokens` are in the vocabulary.
  LogitProcessor(LogitRules rules, float repetition_penalty, std::vector<TokenId> end_tokens,
                 Lengths lengths);

  // `tokens` are the prompt and the answer so far. They only grow from call to call.
  void Apply(std::span<const TokenId> tokens, std::span<float> logits);

  // The tokens of which one must come after `length` others. Mostly there are none.
  std::span<const TokenId> Forced(int length) const;

 private:
  void Penalize(std::span<const TokenId> tokens, std::span<float> logits);
  void FavorEnds(int generated, std::span<float> logits) const;

  LogitRules rules_;
  float repetition_penalty_;
  std::vector<TokenId> end_tokens_;
  Lengths lengths_;

  // The distinct tokens, in the order in which they first came; kept only under a penalty.
  std::vector<TokenId> seen_;
  std::vector<bool> is_seen_;
  size_t seen_in_prompt_ = 0;
  size_t tokens_read_ = 0;
};

// Forbids every token but `forced`, unless there are none.
void ForceTokens(std::span<const TokenId> forced, std::span<float> logits);

}  // namespace hearth
