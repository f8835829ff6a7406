#include "engine/text/added_tokens.h"

#include <algorithm>
#include <string_view>

#include "engine/text/bpe.h"
#include "engine/text/limits.h"
#include "engine/text/prefix_search.h"
#include "engine/text/unicode.h"

namespace hearth {
namespace {

using text_format::AddedToken;

std::string_view Content(const AddedToken* token) { return token->content()->string_view(); }

bool TouchesWord(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && IsWordCharacter(CharacterAt(text, PreviousCharacter(text, begin)).code)) ||
         (end < text.size() && IsWordCharacter(CharacterAt(text, end).code));
}

size_t SkipSpaceBackward(std::string_view text, size_t offset, size_t floor) {
  while (offset > floor) {
    const size_t previous = PreviousCharacter(text, offset);
    if (!IsWhiteSpace(CharacterAt(text, previous).code)) break;
    offset = previous;
  }
  return offset;
}

size_t SkipSpace(std::string_view text, size_t offset) {
  while (offset < text.size()) {
    const Utf8Character character = CharacterAt(text, offset);
    if (!IsWhiteSpace(character.code)) break;
    offset += character.size;
  }
  return offset;
}

}  // namespace

Result<AddedTokens> AddedTokens::Open(const Table& table, int vocabulary_size) {
  AddedTokens tokens;
  tokens.table_ = &table;
  std::string_view previous;
  for (const AddedToken* token : table) {
    const std::string_view content = Content(token);
    if (content <= previous || content.size() > kMaxAddedTokenBytes || !IsValidUtf8(content) ||
        token->id() < 0 || token->id() >= vocabulary_size) {
      return Fail(ErrorCode::kBadFile, "an added token of the tokenizer is damaged");
    }
    tokens.first_bytes_.set(static_cast<unsigned char>(content[0]));
    previous = content;
  }
  return tokens;
}

const AddedToken* AddedTokens::LongestAt(const MarkedText& text, size_t offset) const {
  const AddedToken* longest = nullptr;
  ForEachPrefix(
      std::string_view(text.text()).substr(offset), table_->size(),
      [&](uint32_t index) { return Content(table_->Get(index)); },
      [&](uint32_t index, size_t length) {
        const AddedToken* token = table_->Get(index);
        if (!token->special() || !text.AnyMarked(offset, offset + length)) longest = token;
      });
  return longest;
}

std::vector<AddedTokens::Piece> AddedTokens::Split(const MarkedText& marked) const {
  const std::string_view text = marked.text();
  std::vector<Piece> pieces;
  size_t done = 0;
  for (size_t offset = 0; offset < text.size();) {
    const bool may_start = first_bytes_[static_cast<unsigned char>(text[offset])];
    const AddedToken* token = may_start ? LongestAt(marked, offset) : nullptr;
    if (token == nullptr) {
      ++offset;
      continue;
    }
    size_t begin = offset;
    // As in `tokenizers`, the search goes on from here, even if the token strips what follows.
    offset += Content(token).size();
    if (token->single_word() && TouchesWord(text, begin, offset)) continue;
    if (token->lstrip()) begin = SkipSpaceBackward(text, begin, done);
    if (done < begin) pieces.push_back({done, begin, kNoToken});
    done = token->rstrip() ? SkipSpace(text, std::max(offset, done)) : offset;
    pieces.push_back({begin, done, token->id()});
  }
  if (done < text.size()) pieces.push_back({done, text.size(), kNoToken});
  return pieces;
}

}  // namespace hearth
