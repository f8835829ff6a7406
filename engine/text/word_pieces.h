// The spellings that are looked up whole: all of a WordPiece model's, and a few of a BPE model's.
#pragma once

#include <string_view>
#include <vector>

#include "engine/base/token.h"

namespace hearth {

namespace text_format {
struct Bpe;
struct WordPiece;
}  // namespace text_format

// kNoToken if there is none.
TokenId FindWholeWord(const text_format::Bpe& tables, std::string_view spelling);

// Appends the longest pieces from the start on, or the unknown token if any part has none.
void EncodeWordPieces(const text_format::Bpe& tables, const text_format::WordPiece& settings,
                      std::string_view word, std::vector<TokenId>& ids);

}  // namespace hearth
