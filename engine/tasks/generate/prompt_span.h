// A stretch of a prompt whose rows come from an encoder, such as a picture's tile, and not from the
// table of embeddings. The prompt has a placeholder token at each of its positions.
#pragma once

#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "engine/base/token.h"
#include "engine/package/header.h"

namespace hearth {

using SharedRows = std::shared_ptr<const std::vector<float>>;

struct PromptSpan {
  // Its first so many cache keys spell its hash.
  static constexpr int kHashKeys = sizeof(ContentHash) / sizeof(TokenId);

  int first;
  int count;
  ContentHash hash;  // Of all that decides the rows, but for the model.
  SharedRows rows;   // Null until they are encoded.

  int end() const { return first + count; }
};

// What KV is stored and looked up under: the tokens, but with negative ids from its hash in each
// span. So two pictures never share KV, and no cache needs to know of pictures.
inline std::vector<TokenId> CacheKeys(std::span<const TokenId> tokens,
                                      std::span<const PromptSpan> spans) {
  std::vector<TokenId> keys(tokens.begin(), tokens.end());
  for (const PromptSpan& span : spans) {
    TokenId words[PromptSpan::kHashKeys];
    std::memcpy(words, span.hash.data(), sizeof words);
    for (int row = 0; row < span.count; ++row)
      keys[span.first + row] = words[row % PromptSpan::kHashKeys] | INT32_MIN;
  }
  return keys;
}

}  // namespace hearth
