// Finds a tokenizer's added tokens in text, leftmost and longest first.
#pragma once

#include <bitset>
#include <cstddef>
#include <vector>

#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/text/marked_text.h"
#include "engine/text/text_generated.h"

namespace hearth {

class AddedTokens {
 public:
  using Table = flatbuffers::Vector<flatbuffers::Offset<text_format::AddedToken>>;

  // An added token with the white space that it strips, or, if `id` is kNoToken, the text between
  // two tokens.
  struct Piece {
    size_t begin;
    size_t end;
    TokenId id;
  };

  static Result<AddedTokens> Open(const Table& table, int vocabulary_size);

  // A special token does not match where it would overlap marked text.
  std::vector<Piece> Split(const MarkedText& text) const;

 private:
  const text_format::AddedToken* LongestAt(const MarkedText& text, size_t offset) const;

  const Table* table_ = nullptr;
  std::bitset<256> first_bytes_;
};

}  // namespace hearth
