// Byte-pair encoding of one word, over borrowed tables (see text.fbs).
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "engine/base/token.h"
#include "engine/text/limits.h"

namespace hearth {

inline constexpr TokenId kNoToken = -1;

// The right id is in the high bits, so that the merges of one left id sort by right id.
constexpr uint64_t PackMerge(uint64_t right, uint64_t rank, uint64_t merged) {
  return right << (2 * kTokenIdBits) | rank << kTokenIdBits | merged;
}

// Above every code point.
inline constexpr uint32_t kContinuesWord = 1 << 21;
inline constexpr uint32_t kEndsWord = 1 << 22;

struct BpeTables {
  bool byte_level = false;
  std::span<const uint32_t> characters;
  std::span<const TokenId> character_ids;
  std::span<const TokenId> byte_ids;
  bool byte_fallback = false;
  TokenId unknown_id = kNoToken;
  bool fuse_unknown = false;
  std::span<const uint32_t> merge_starts;
  std::span<const uint64_t> merges;
  bool marks_continuation = false;
  bool marks_end = false;

  // Whether every index stays inside its table, and every id below `vocabulary_size`.
  bool IsValid(int vocabulary_size) const;
};

// Holds the working memory, which is reused from word to word. `tables` must pass IsValid.
class BpeEncoder {
 public:
  explicit BpeEncoder(const BpeTables& tables) : tables_(tables) {}

  // Appends the ids of `word`, in O(n log n).
  void Encode(std::string_view word, std::vector<TokenId>& ids);

 private:
  struct Symbol {
    TokenId id;
    int32_t previous;
    int32_t next;
    int32_t rank;  // The rank of the merge with the next symbol; negative if there is none.
    TokenId merged;
  };

  void AddSymbol(TokenId id);
  void AddBytes(std::string_view bytes);
  void AddCharacters(std::string_view word);
  void OfferMerge(int32_t left);

  const BpeTables& tables_;
  std::vector<Symbol> symbols_;
  std::vector<uint64_t> queue_;  // A min-heap of rank, then position.
};

}  // namespace hearth
