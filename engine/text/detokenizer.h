// Turns ids into text, one id at a time. It appends only whole UTF-8 characters, and they add up to
// what `tokenizers` decodes from all the ids at once, with special tokens skipped. Spaces are then
// cleaned up if the tokenizer's configuration asks for that.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "engine/base/token.h"
#include "engine/text/space_cleaner.h"

namespace hearth {

class Tokenizer;

class Detokenizer {
 public:
  // With `continues_text`, the first token keeps its leading space.
  Detokenizer(const Tokenizer& tokenizer, bool continues_text);

  // For a constrained answer, which must be the bytes that its grammar accepted. Call before Push.
  void KeepSpaces() { cleaner_.reset(); }

  // Appends the text that no later token can change.
  void Push(TokenId id, std::string& text);

  // Appends the rest; an unfinished character becomes U+FFFD.
  void Flush(std::string& text);

  // The whole characters that Flush would append now, though a later token may still make them
  // invalid.
  std::string_view Provisional() const;

 private:
  void Decode(TokenId id, std::string& text);
  void CleanFrom(size_t start, bool last, std::string& text);
  void EndByteRun(std::string& text);
  void TakeCharacters(std::string& text);

  const Tokenizer* tokenizer_;
  bool at_start_;
  bool holds_space_ = false;  // See Tokenizer::drops_last_space.
  std::string partial_;       // The first bytes of an incomplete character.
  // One bad byte turns a whole run of fallback bytes into U+FFFD, so a run is buffered until it
  // ends.
  std::string byte_run_;
  size_t byte_run_tokens_ = 0;
  std::optional<SpaceCleaner> cleaner_;
};

}  // namespace hearth
