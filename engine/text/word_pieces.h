// The spellings that are looked up whole: all of a WordPiece or Unigram model's, and a few of a BPE
// model's.
#pragma once

#include <string_view>
#include <vector>

#include "engine/base/token.h"

namespace hearth {

namespace text_format {
struct Bpe;
struct WordPiece;
}  // namespace text_format

// Returns kNoToken if the spelling is not in the table.
TokenId FindWholeWord(const text_format::Bpe& tables, std::string_view spelling);

// Splits `word` greedily into the longest pieces and appends their ids. Appends only the unknown
// token if some part of the word matches no piece.
void EncodeWordPieces(const text_format::Bpe& tables, const text_format::WordPiece& settings,
                      std::string_view word, std::vector<TokenId>& ids);

}  // namespace hearth
