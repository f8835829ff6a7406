// Text to ids, and ids to bytes, over tables that are read in place. TextModel owns one.
//
// A Tokenizer is immutable, and any thread may use it. Detokenizer turns ids into valid text.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/text/marked_text.h"

namespace hearth {

namespace text_format {
struct Text;
}  // namespace text_format

// In the template for a pair of texts.
inline constexpr TokenId kFirstText = -1;
inline constexpr TokenId kSecondText = -2;

struct TokenPair {
  std::vector<TokenId> ids;
  std::vector<uint8_t> type_ids;
};

class Tokenizer {
 public:
  // `text` has passed the flatbuffers verifier; everything else about it is checked here.
  static Result<std::unique_ptr<const Tokenizer>> Open(const text_format::Text& text);
  ~Tokenizer();

  // The highest id, plus one. A model may have more logits than this.
  int vocabulary_size() const;

  // Adds no tokens around the text. Special tokens match only in unmarked text.
  Result<std::vector<TokenId>> Encode(const MarkedText& text) const;

  // Puts the post-processor's ids around `ids`, but no BOS before one that is there already.
  void AddSequenceTokens(std::vector<TokenId>& ids) const;

  // Puts two texts' ids into the post-processor's template for a pair. Empty if it has none.
  TokenPair JoinPair(std::span<const TokenId> first, std::span<const TokenId> second) const;

  // Valid UTF-8, without special tokens.
  std::string Decode(std::span<const TokenId> ids) const;

  // The bytes that a token adds to a text, which may be part of a character. Empty for a special
  // token, and for an id that the tokenizer does not have.
  std::string_view TokenBytes(TokenId id) const;

  // Whether this is a byte-fallback token, <0xNN>. A run of those is valid or invalid as a whole.
  bool IsFallbackByte(TokenId id) const;

  // TokenBytes for the first token of a text, without the space that encoding puts before it.
  std::string FirstTokenBytes(TokenId id) const;

  // Whether a space that ends the last token is no part of the text.
  bool drops_last_space() const;
  bool cleans_spaces() const;  // See SpaceCleaner.

 private:
  struct Tables;

  explicit Tokenizer(std::unique_ptr<const Tables> tables);

  std::unique_ptr<const Tables> tables_;
};

}  // namespace hearth
