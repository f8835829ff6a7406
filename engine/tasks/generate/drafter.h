// Guesses the next tokens of a context: where its end has occurred before, what followed then may
// follow again.
//
// Every guess is scored against the token that really came, whether or not a row was spent on it.
// So the drafter learns for free how far to trust a match of each length, stops drafting where
// guesses fail, and starts again when they succeed.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "engine/base/token.h"

namespace hearth {

inline constexpr int kMaxDraftTokens = 15;

// What a step is expected to cost and to yield, as rows are added to it.
class SpeculationPolicy {
 public:
  // `rows` that each yield a token for certain.
  explicit SpeculationPolicy(int rows) : rows_(rows), tokens_(static_cast<float>(rows)) {}

  // Adds a row that yields a token with this `chance`, if that raises the tokens for a unit of
  // time.
  bool AddIfWorthwhile(float chance);

 private:
  int rows_;
  float tokens_;
};

class Drafter {
 public:
  Drafter();

  // Call after each token is added to `context`.
  void Observe(std::span<const TokenId> context);

  // Appends to `draft` at most `limit` guesses, each of which `economy` finds worth a row.
  void Draft(std::span<const TokenId> context, int limit, SpeculationPolicy& economy,
             std::vector<TokenId>& draft) const;

 private:
  static constexpr size_t kLengthClasses = 7;

  void FindMatch(std::span<const TokenId> context);
  float HitRate(size_t match_length) const;

  // The last `length_` tokens of the context also come just before `source_`.
  size_t source_ = 0;
  size_t length_ = 0;
  std::array<float, kLengthClasses> hit_rates_;
};

}  // namespace hearth
