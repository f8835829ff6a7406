#include "engine/text/word_pieces.h"

#include "engine/text/bpe.h"
#include "engine/text/text_generated.h"
#include "engine/text/unicode.h"

namespace hearth {

TokenId FindWholeWord(const text_format::Bpe& tables, std::string_view spelling) {
  const auto& words = *tables.whole_words();
  for (uint32_t low = 0, high = words.size(); low < high;) {
    const uint32_t middle = (low + high) / 2;
    const text_format::WholeWord* word = words.Get(middle);
    const int order = word->spelling()->string_view().compare(spelling);
    if (order == 0) return word->id();
    if (order < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return kNoToken;
}

void EncodeWordPieces(const text_format::Bpe& tables, const text_format::WordPiece& settings,
                      std::string_view word, std::vector<TokenId>& ids) {
  const size_t before = ids.size();
  const bool is_short = CountCharacters(word) <= settings.longest_word();
  std::string piece;
  while (is_short && !word.empty()) {
    const std::string_view prefix = ids.size() == before ? "" : settings.prefix()->string_view();
    piece.assign(prefix).append(word);
    TokenId id = kNoToken;
    while (piece.size() > prefix.size() && (id = FindWholeWord(tables, piece)) == kNoToken) {
      piece.resize(PreviousCharacter(piece, piece.size()));
    }
    if (id == kNoToken) break;
    ids.push_back(id);
    word.remove_prefix(piece.size() - prefix.size());
  }
  if (word.empty()) return;
  ids.resize(before);
  ids.push_back(tables.unknown_id());
}

}  // namespace hearth
