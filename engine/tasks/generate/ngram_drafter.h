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
#include "engine/tasks/generate/speculation_policy.h"

namespace hearth {

class NgramDrafter {
 public:
  NgramDrafter();

  // Call after each token is added to `context`.
  void Observe(std::span<const TokenId> context);

  // How likely the first guess is to be right.
  float chance() const { return length_ == 0 ? 0 : ChanceOf(length_); }

  // Appends at most `limit` guesses to `draft`, for as long as `policy` finds them worth a row.
  void Draft(std::span<const TokenId> context, int limit, SpeculationPolicy& policy,
             std::vector<TokenId>& draft) const;

 private:
  static constexpr size_t kLengthClasses = 7;

  void FindMatch(std::span<const TokenId> context);
  float ChanceOf(size_t match_length) const;

  // The last `length_` tokens of the context also come just before `source_`.
  size_t source_ = 0;
  size_t length_ = 0;
  std::array<HitRate, kLengthClasses> hit_rates_;
};

}  // namespace hearth
