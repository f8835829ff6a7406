// Fills the per-token inputs of a generic graph, according to their roles.
#pragma once

#include <cstdint>
#include <span>

#include "engine/base/token.h"
#include "engine/package/description.h"

namespace hearth {

// Writes one sequence's elements: its ids, its positions, zeros, or for any other role ones.
// `tokens` is not empty, and follows `past` cached tokens. A longer `out` repeats the pattern, as
// for positions on several axes.
inline void FillTokenInput(Role role, std::span<const TokenId> tokens, int64_t past,
                           std::span<int64_t> out) {
  for (size_t at = 0; at < out.size(); ++at) {
    const size_t index = at % tokens.size();
    switch (role) {
      case Role::kTokens: out[at] = tokens[index]; break;
      case Role::kPositions: out[at] = past + static_cast<int64_t>(index); break;
      case Role::kZeros: out[at] = 0; break;
      default: out[at] = 1;
    }
  }
}

}  // namespace hearth
