// SentencePiece's Unigram model, which cuts a word into the pieces with the highest total score.
#pragma once

#include <string_view>
#include <vector>

#include "engine/base/token.h"

namespace hearth {

namespace text_format {
struct Bpe;
struct Unigram;
}  // namespace text_format

bool IsValidUnigram(const text_format::Bpe& tables, const text_format::Unigram& model);

// Appends the ids of `word`, in time and memory that are linear in its length. The tables must pass
// IsValidUnigram.
void EncodeUnigram(const text_format::Bpe& tables, const text_format::Unigram& model,
                   std::string_view word, std::vector<TokenId>& ids);

}  // namespace hearth
