#include "converter/text/vocabulary.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <string_view>

#include "engine/text/byte_alphabet.h"
#include "engine/text/limits.h"
#include "engine/text/unicode.h"

namespace hearth {
namespace {

// Empty if `token` is not spelled in the byte-level alphabet.
std::optional<std::string> ByteLevelBytes(std::string_view token) {
  std::string bytes;
  for (size_t offset = 0; offset < token.size();) {
    const Utf8Character character = CharacterAt(token, offset);
    if (character.code >= kByteOfCharacter.size() || kByteOfCharacter[character.code] < 0) {
      return std::nullopt;
    }
    bytes += static_cast<char>(kByteOfCharacter[character.code]);
    offset += character.size;
  }
  return bytes;
}

std::string DecodeToken(std::string token, const DecoderSpec& decoder) {
  if (decoder.separates_tokens) return " " + token;
  if (const auto& prefix = decoder.joining_prefix) {
    token = token.starts_with(*prefix) ? token.substr(prefix->size()) : " " + token;
  }
  for (const auto& [from, to] : decoder.replacements) {
    if (from.empty()) continue;
    for (size_t at = token.find(from); at != std::string::npos && token.size() <= kMaxTextBytes;
         at = token.find(from, at + to.size())) {
      token.replace(at, from.size(), to);
    }
  }
  return decoder.byte_level ? ByteLevelBytes(token).value_or(token) : token;
}

class VocabularyBuilder {
 public:
  explicit VocabularyBuilder(const TokenizerSpec& spec) : spec_(spec), bpe_(spec.bpe) {}

  Result<Vocabulary> Build() && {
    HEARTH_TRY(IndexTokens());
    HEARTH_TRY(BuildAlphabet());
    HEARTH_TRY(BuildMerges());
    if (bpe_.ignore_merges) FindWholeWords();
    const bool has_pieces = bpe_.piece_prefix || !bpe_.scores.empty();
    for (const auto& [token, id] : bpe_.vocabulary) {
      if (has_pieces && !token.empty() && !is_special_[id]) out_.whole_words[token] = id;
    }
    HEARTH_TRY(BuildTexts());
    return std::move(out_);
  }

 private:
  TokenId Find(const std::string& token) const {
    const auto found = bpe_.vocabulary.find(token);
    return found == bpe_.vocabulary.end() ? kNoToken : found->second;
  }

  // Empty unless the token has the affixes that `marks` stand for.
  std::string_view WithoutAffixes(std::string_view token, uint32_t marks) const {
    if ((marks & kContinuesWord) != 0) {
      if (bpe_.continuing_prefix.empty() || !token.starts_with(bpe_.continuing_prefix)) return {};
      token.remove_prefix(bpe_.continuing_prefix.size());
    }
    if ((marks & kEndsWord) != 0) {
      if (bpe_.end_suffix.empty() || !token.ends_with(bpe_.end_suffix)) return {};
      token.remove_suffix(bpe_.end_suffix.size());
    }
    return token;
  }

  Status IndexTokens() {
    for (const auto& entry : bpe_.vocabulary) out_.size = std::max(out_.size, entry.second + 1);
    for (const auto& token : spec_.added_tokens) out_.size = std::max(out_.size, token.id + 1);
    if (out_.size == 0) return Fail(ErrorCode::kBadFile, "the vocabulary is empty");
    spellings_.resize(out_.size);
    is_special_.resize(out_.size);
    for (const auto& [token, id] : bpe_.vocabulary) {
      if (spellings_[id] != nullptr) {
        return Fail(ErrorCode::kBadFile, "two tokens of the vocabulary have the id {}", id);
      }
      spellings_[id] = &token;
    }
    for (const AddedTokenSpec& token : spec_.added_tokens) {
      spellings_[token.id] = &token.content;
      is_special_[token.id] = token.special;
    }
    return {};
  }

  Status BuildAlphabet() {
    out_.byte_ids.assign(256, kNoToken);
    if (bpe_.byte_level) {
      for (int byte = 0; byte < 256; ++byte) {
        out_.byte_ids[byte] = Find(ToUtf8(kCharacterOfByte[byte]));
      }
    } else {
      for (int byte = 0; byte < 256; ++byte) {
        out_.byte_ids[byte] = Find(fmt::format("<0x{:02X}>", byte));
      }
      std::map<uint32_t, TokenId> characters;
      for (const auto& [token, id] : bpe_.vocabulary) {
        for (const uint32_t marks : {0U, kContinuesWord, kEndsWord, kContinuesWord | kEndsWord}) {
          const std::string_view bare = WithoutAffixes(token, marks);
          if (CountCharacters(bare) == 1) characters[CharacterAt(bare, 0).code | marks] = id;
        }
      }
      for (const auto& [code, id] : characters) {
        out_.characters.push_back(code);
        out_.character_ids.push_back(id);
      }
    }
    const bool has_every_byte = std::ranges::count(out_.byte_ids, kNoToken) == 0;
    if (bpe_.byte_level && bpe_.byte_fallback && !has_every_byte) {
      return Fail(ErrorCode::kUnsupported, "byte_fallback after ByteLevel is not implemented");
    }
    if (!bpe_.unknown_token) return {};
    out_.unknown_id = Find(*bpe_.unknown_token);
    if (out_.unknown_id != kNoToken ||
        (has_every_byte && (bpe_.byte_level || bpe_.byte_fallback))) {
      return {};
    }
    return Fail(ErrorCode::kBadFile, "the unk_token \"{}\" is not in the vocabulary",
                *bpe_.unknown_token);
  }

  Status BuildMerges() {
    if (bpe_.merges.size() > kMaxMerges) {
      return Fail(ErrorCode::kResourceExhausted, "there are {} merges; the limit is {}",
                  bpe_.merges.size(), kMaxMerges);
    }
    std::vector<std::pair<TokenId, uint64_t>> merges;
    for (size_t rank = 0; rank < bpe_.merges.size(); ++rank) {
      const auto& [left, right] = bpe_.merges[rank];
      const TokenId ids[] = {
          Find(left), Find(right),
          Find(left + right.substr(std::min(right.size(), bpe_.continuing_prefix.size())))};
      if (std::ranges::count(ids, kNoToken) != 0) {
        return Fail(ErrorCode::kBadFile, "the merge of \"{}\" and \"{}\" leaves the vocabulary",
                    left, right);
      }
      // Plain text must not be able to merge its way to a special token.
      if (!is_special_[ids[2]]) merges.emplace_back(ids[0], PackMerge(ids[1], rank, ids[2]));
    }
    // Of a repeated pair the search finds the last, which is the one that `tokenizers` keeps.
    std::ranges::sort(merges);
    out_.merge_starts.resize(out_.size + 1);
    for (const auto& [left, merge] : merges) {
      ++out_.merge_starts[left + 1];
      out_.merges.push_back(merge);
    }
    std::partial_sum(out_.merge_starts.begin(), out_.merge_starts.end(), out_.merge_starts.begin());
    return {};
  }

  // Nearly every token is what its own spelling merges to, so only the others need an index.
  void FindWholeWords() {
    const BpeTables tables{bpe_.byte_level,
                           out_.characters,
                           out_.character_ids,
                           out_.byte_ids,
                           bpe_.byte_fallback,
                           out_.unknown_id,
                           bpe_.fuse_unknown,
                           out_.merge_starts,
                           out_.merges,
                           !bpe_.continuing_prefix.empty(),
                           !bpe_.end_suffix.empty()};
    BpeEncoder encoder(tables);
    std::vector<TokenId> ids;
    for (const auto& [token, id] : bpe_.vocabulary) {
      const std::optional<std::string> word = bpe_.byte_level ? ByteLevelBytes(token) : token;
      if (!word || is_special_[id]) continue;
      ids.clear();
      encoder.Encode(*word, ids);
      if (ids.size() != 1 || ids[0] != id) out_.whole_words[*word] = id;
    }
  }

  Status BuildTexts() {
    constexpr size_t kMaxTotalBytes = size_t{256} << 20;  // Well inside a flatbuffer's 2 GiB.
    std::map<TokenId, char> fallback_bytes;
    for (int byte = 0; byte < 256 && spec_.decoder.byte_fallback; ++byte) {
      fallback_bytes[out_.byte_ids[byte]] = static_cast<char>(byte);
    }
    out_.token_starts.push_back(0);
    for (TokenId id = 0; id < out_.size; ++id) {
      if (spellings_[id] != nullptr && !is_special_[id]) {
        const auto byte = fallback_bytes.find(id);
        const std::string text = byte != fallback_bytes.end()
                                     ? std::string(1, byte->second)
                                     : DecodeToken(*spellings_[id], spec_.decoder);
        out_.token_bytes.insert(out_.token_bytes.end(), text.begin(), text.end());
      }
      if (out_.token_bytes.size() > kMaxTotalBytes) {
        return Fail(ErrorCode::kResourceExhausted, "the vocabulary has more than {} bytes of text",
                    kMaxTotalBytes);
      }
      out_.token_starts.push_back(out_.token_bytes.size());
    }
    return {};
  }

  const TokenizerSpec& spec_;
  const BpeSpec& bpe_;
  std::vector<const std::string*> spellings_;  // By id; null where there is no token.
  std::vector<bool> is_special_;
  Vocabulary out_;
};

}  // namespace

Result<Vocabulary> BuildVocabulary(const TokenizerSpec& spec) {
  return VocabularyBuilder(spec).Build();
}

}  // namespace hearth
