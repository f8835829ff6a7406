#include "engine/text/unigram.h"

#include <algorithm>
#include <array>

#include "engine/text/bpe.h"
#include "engine/text/prefix_search.h"
#include "engine/text/text_generated.h"
#include "engine/text/unicode.h"
#include "engine/text/word_pieces.h"

namespace hearth {
namespace {

// These stand where the index of a piece would.
constexpr int32_t kUnreached = -1, kUnknownCharacter = -2;

// The Viterbi search. For each offset in `word`, gives the last piece of the best cut that ends
// there. Of equally good cuts, the one with the longer last piece wins, as in `tokenizers`.
std::vector<int32_t> BestLastPieces(const text_format::Bpe& tables,
                                    const text_format::Unigram& model, std::string_view word) {
  const auto& pieces = *tables.whole_words();
  std::vector<int32_t> last(word.size() + 1, kUnreached);
  // A ring, since no piece reaches further ahead than its length.
  std::array<double, 2 * kMaxUnigramPieceBytes> totals;
  totals[0] = 0;
  for (size_t begin = 0; begin < word.size();) {
    const double before = totals[begin % totals.size()];
    const auto offer = [&](int32_t piece, size_t length, double score) {
      double& total = totals[(begin + length) % totals.size()];
      if (last[begin + length] != kUnreached && !(before + score > total)) return;
      total = before + score;
      last[begin + length] = piece;
    };
    const size_t character = CharacterAt(word, begin).size;
    bool is_known = false;
    ForEachPrefix(
        word.substr(begin), pieces.size(),
        [&](uint32_t index) { return pieces.Get(index)->spelling()->string_view(); },
        [&](uint32_t index, size_t length) {
          offer(static_cast<int32_t>(index), length, model.scores()->Get(index));
          is_known = is_known || length == character;
        });
    if (!is_known) offer(kUnknownCharacter, character, model.unknown_score());
    begin += character;
  }
  return last;
}

// Appends, last first, the ids of a run of unknown characters.
void AddUnknownBackwards(const text_format::Bpe& tables, std::string_view run,
                         std::vector<TokenId>& ids) {
  if (run.empty()) return;
  const auto id_of = [&](unsigned char byte) { return tables.byte_ids()->Get(byte); };
  if (const TokenId whole = FindWholeWord(tables, run); whole != kNoToken) {
    ids.push_back(whole);
  } else if (tables.byte_fallback() && std::ranges::count(run, kNoToken, id_of) == 0) {
    std::transform(run.rbegin(), run.rend(), std::back_inserter(ids), id_of);
  } else {
    ids.push_back(tables.unknown_id());
  }
}

}  // namespace

bool IsValidUnigram(const text_format::Bpe& tables, const text_format::Unigram& model) {
  std::string_view previous;
  for (const text_format::WholeWord* piece : *tables.whole_words()) {
    const std::string_view spelling = piece->spelling()->string_view();
    if (spelling <= previous || spelling.size() > kMaxUnigramPieceBytes) return false;
    previous = spelling;
  }
  // The verifier checks only that a vector's length is aligned.
  const auto scores = reinterpret_cast<uintptr_t>(model.scores()->Data());
  return tables.unknown_id() != kNoToken &&
         model.scores()->size() == tables.whole_words()->size() &&
         (scores % alignof(double) == 0 || model.scores()->size() == 0);
}

void EncodeUnigram(const text_format::Bpe& tables, const text_format::Unigram& model,
                   std::string_view word, std::vector<TokenId>& ids) {
  const std::vector<int32_t> last = BestLastPieces(tables, model, word);
  const auto first_id = std::ssize(ids);
  size_t unknown_end = word.size();
  for (size_t end = word.size(); end > 0;) {
    if (last[end] < 0) {
      end = PreviousCharacter(word, end);
      continue;
    }
    const text_format::WholeWord* piece = tables.whole_words()->Get(last[end]);
    const size_t begin = end - piece->spelling()->size();
    if (piece->id() != tables.unknown_id()) {
      AddUnknownBackwards(tables, word.substr(end, unknown_end - end), ids);
      ids.push_back(piece->id());
      unknown_end = begin;
    }
    end = begin;
  }
  AddUnknownBackwards(tables, word.substr(0, unknown_end), ids);
  std::reverse(ids.begin() + first_id, ids.end());
}

}  // namespace hearth
