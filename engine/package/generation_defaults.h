#pragma once

#include <vector>

#include "engine/base/token.h"

namespace hearth {

struct SamplingOptions {
  float temperature = 0;  // 0 picks the likeliest token.
  int top_k = 0;          // 0 keeps every token.
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;
};

// What the model's own configuration files say about generating from it.
struct GenerationDefaults {
  SamplingOptions sampling;
  std::vector<TokenId> end_tokens;  // Every one that any of the files names, sorted.
};

}  // namespace hearth
