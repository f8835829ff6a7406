// The version of text.fbs, and the limits on texts and tokenizers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "engine/base/result.h"

namespace hearth {

// Of the template for a pair of texts. Real ones have up to six.
inline constexpr size_t kMaxPairTokens = 64;

// Version 2 adds Unigram, MapCharacters and BPE's affixes. A tokenizer without them is still
// written as version 1.
inline constexpr uint32_t kFirstTextFormatVersion = 1;
inline constexpr uint32_t kTextFormatVersion = 2;

// About two million tokens, which is past any context that a device can hold.
inline constexpr size_t kMaxTextBytes = size_t{8} << 20;

inline Status CheckTextSize(size_t bytes, std::string_view what) {
  if (bytes <= kMaxTextBytes) return {};
  return Fail(ErrorCode::kResourceExhausted, "{} is longer than the limit of {} bytes", what,
              kMaxTextBytes);
}

// A merge packs two ids and a rank into 64 bits. Gemma, the largest, needs 20 bits for an id.
inline constexpr int kTokenIdBits = 21;
inline constexpr int kMaxTokens = 1 << kTokenIdBits;
inline constexpr size_t kMaxMerges = size_t{1} << kTokenIdBits;

// Pre-tokenizers run recursively. Real tokenizers have fewer than ten steps.
inline constexpr size_t kMaxTextSteps = 32;

// WordPiece takes time quadratic in a word's length. Models allow 100 or 200 characters.
inline constexpr int kMaxWordPieceLength = 512;

// Unigram tries every piece that starts at each position. XLM-R's longest has 48 bytes.
inline constexpr size_t kMaxUnigramPieceBytes = 256;

// Bounds the work at each position of a text, so that finding added tokens stays linear.
inline constexpr size_t kMaxAddedTokenBytes = 1024;

}  // namespace hearth
