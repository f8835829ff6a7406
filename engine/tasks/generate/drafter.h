// Drafts tokens for speculation: if the end of the context occurred earlier, the tokens that
// followed it then may follow again.
//
// Every guess is scored against the token that was really generated, whether or not the guess was
// drafted. So the drafter learns for free how far to trust a match of each length, stops drafting
// where guesses fail, and starts again when they succeed.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "engine/base/token.h"

namespace hearth {

inline constexpr int kMaxDraftTokens = 15;

// Tracks a step's expected cost and expected tokens, as draft rows are added to it.
class SpeculationPolicy {
 public:
  // Starts with `rows` rows that each yield a token for certain.
  explicit SpeculationPolicy(int rows) : rows_(rows), tokens_(static_cast<float>(rows)) {}

  // Adds a row that yields a token with probability `chance`, if that raises the expected tokens
  // per unit of time. Returns whether the row was added.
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

  // Appends at most `limit` guesses to `draft`, for as long as `policy` finds them worth a row.
  void Draft(std::span<const TokenId> context, int limit, SpeculationPolicy& policy,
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
