#include "engine/text/bpe.h"

#include <algorithm>
#include <functional>

#include "engine/text/unicode.h"

namespace hearth {
namespace {

constexpr uint64_t kFieldMask = kMaxTokens - 1;

// The last element that is at most `key`, or else the first. Without branches, since these
// comparisons cannot be predicted. `sorted` must not be empty.
uint64_t LastAtMost(std::span<const uint64_t> sorted, uint64_t key) {
  const uint64_t* first = sorted.data();
  for (size_t size = sorted.size(); size > 1; size -= size / 2) {
    first += first[size / 2] <= key ? size / 2 : 0;
  }
  return *first;
}

}  // namespace

bool BpeTables::IsValid(int vocabulary_size) const {
  const auto is_id = [&](TokenId id) { return id >= 0 && id < vocabulary_size; };
  const auto is_id_or_none = [&](TokenId id) { return id == kNoToken || is_id(id); };
  return characters.size() == character_ids.size() && std::ranges::all_of(character_ids, is_id) &&
         byte_ids.size() == 256 && std::ranges::all_of(byte_ids, is_id_or_none) &&
         is_id_or_none(unknown_id) && std::ssize(merge_starts) == vocabulary_size + 1 &&
         std::ranges::is_sorted(merge_starts) && merge_starts.back() == merges.size() &&
         std::ranges::all_of(merges, [&](uint64_t merge) { return is_id(merge & kFieldMask); });
}

void BpeEncoder::AddSymbol(TokenId id) {
  const auto index = static_cast<int32_t>(symbols_.size());
  symbols_.push_back({id, index - 1, index + 1, -1, kNoToken});
}

void BpeEncoder::AddBytes(std::string_view bytes) {
  bool after_unknown = false;
  for (const unsigned char byte : bytes) {
    const TokenId id = tables_.byte_ids[byte];
    if (id != kNoToken) {
      AddSymbol(id);
    } else if (tables_.unknown_id != kNoToken && !(after_unknown && tables_.fuse_unknown)) {
      AddSymbol(tables_.unknown_id);
    }
    after_unknown = id == kNoToken;
  }
}

void BpeEncoder::AddCharacters(std::string_view word) {
  const auto has_token = [&](unsigned char byte) { return tables_.byte_ids[byte] != kNoToken; };
  // As in `tokenizers`, an unknown token waits for the next known character, past fallback bytes.
  bool unknown_waits = false;
  for (size_t offset = 0; offset < word.size();) {
    const Utf8Character character = CharacterAt(word, offset);
    const std::string_view bytes = word.substr(offset, character.size);
    uint32_t code = character.code;
    if (tables_.marks_continuation && offset > 0) code |= kContinuesWord;
    offset += character.size;
    if (tables_.marks_end && offset == word.size()) code |= kEndsWord;
    const auto found = std::ranges::lower_bound(tables_.characters, code);
    if (found != tables_.characters.end() && *found == code) {
      if (unknown_waits) AddSymbol(tables_.unknown_id);
      unknown_waits = false;
      AddSymbol(tables_.character_ids[found - tables_.characters.begin()]);
    } else if (tables_.byte_fallback && std::ranges::all_of(bytes, has_token)) {
      AddBytes(bytes);
    } else if (tables_.unknown_id != kNoToken) {
      if (unknown_waits && !tables_.fuse_unknown) AddSymbol(tables_.unknown_id);
      unknown_waits = true;
    }
  }
  if (unknown_waits) AddSymbol(tables_.unknown_id);
}

void BpeEncoder::OfferMerge(int32_t left) {
  Symbol& symbol = symbols_[left];
  symbol.rank = -1;
  if (symbol.next == std::ssize(symbols_)) return;
  const uint32_t first = tables_.merge_starts[symbol.id];
  const uint32_t count = tables_.merge_starts[symbol.id + 1] - first;
  if (count == 0) return;
  const uint64_t right = symbols_[symbol.next].id;
  const uint64_t merge =
      LastAtMost(tables_.merges.subspan(first, count), PackMerge(right, kFieldMask, kFieldMask));
  if (merge >> (2 * kTokenIdBits) != right) return;
  symbol.rank = static_cast<int32_t>(merge >> kTokenIdBits & kFieldMask);
  symbol.merged = static_cast<TokenId>(merge & kFieldMask);
  queue_.push_back(static_cast<uint64_t>(symbol.rank) << 32 | static_cast<uint32_t>(left));
  std::ranges::push_heap(queue_, std::greater());
}

void BpeEncoder::Encode(std::string_view word, std::vector<TokenId>& ids) {
  symbols_.clear();
  if (tables_.byte_level) {
    AddBytes(word);
  } else {
    AddCharacters(word);
  }
  const auto count = static_cast<int32_t>(symbols_.size());
  for (int32_t left = 0; left + 1 < count; ++left) OfferMerge(left);

  while (!queue_.empty()) {
    std::ranges::pop_heap(queue_, std::greater());
    const auto rank = static_cast<int32_t>(queue_.back() >> 32);
    const auto left = static_cast<int32_t>(queue_.back());
    queue_.pop_back();
    Symbol& symbol = symbols_[left];
    if (symbol.rank != rank) continue;  // One of the pair has changed since the offer.
    Symbol& right = symbols_[symbol.next];
    right.rank = -1;
    symbol.id = symbol.merged;
    symbol.next = right.next;
    if (symbol.next < count) symbols_[symbol.next].previous = left;
    if (symbol.previous >= 0) OfferMerge(symbol.previous);
    OfferMerge(left);
  }
  for (int32_t index = 0; index < count; index = symbols_[index].next) {
    ids.push_back(symbols_[index].id);
  }
}

}  // namespace hearth
