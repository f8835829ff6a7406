#include "engine/text/detokenizer.h"

#include "engine/text/tokenizer.h"
#include "engine/text/unicode.h"

namespace hearth {

Detokenizer::Detokenizer(const Tokenizer& tokenizer, bool continues_text)
    : tokenizer_(&tokenizer), at_start_(!continues_text) {
  if (tokenizer.cleans_spaces()) cleaner_.emplace();
}

void Detokenizer::Push(TokenId id, std::string& text) {
  const size_t start = text.size();
  Decode(id, text);
  CleanFrom(start, /*last=*/false, text);
}

void Detokenizer::CleanFrom(size_t start, bool last, std::string& text) {
  if (cleaner_) text.replace(start, text.npos, cleaner_->Push(text.substr(start), last));
}

void Detokenizer::Decode(TokenId id, std::string& text) {
  std::string_view bytes = tokenizer_->TokenBytes(id);
  if (bytes.empty()) return;
  std::string first;
  if (at_start_) {
    first = tokenizer_->FirstTokenBytes(id);
    bytes = first;
    at_start_ = false;
  }
  if (tokenizer_->IsFallbackByte(id)) {
    byte_run_ += bytes;
    ++byte_run_tokens_;
    return;
  }
  EndByteRun(text);
  if (holds_space_) partial_ += ' ';
  holds_space_ = tokenizer_->drops_last_space() && bytes.ends_with(' ');
  partial_ += bytes.substr(0, bytes.size() - (holds_space_ ? 1 : 0));
  TakeCharacters(text);
}

void Detokenizer::Flush(std::string& text) {
  const size_t start = text.size();
  EndByteRun(text);
  if (!partial_.empty()) text += kReplacementCharacter;
  partial_.clear();
  CleanFrom(start, /*last=*/true, text);
}

std::string_view Detokenizer::Provisional() const {
  if (cleaner_ && cleaner_->holds_text()) return {};
  return IsValidUtf8(byte_run_) ? byte_run_ : std::string_view();
}

void Detokenizer::EndByteRun(std::string& text) {
  if (IsValidUtf8(byte_run_)) {
    text += byte_run_;
  } else {
    for (size_t i = 0; i < byte_run_tokens_; ++i) text += kReplacementCharacter;
  }
  byte_run_.clear();
  byte_run_tokens_ = 0;
}

void Detokenizer::TakeCharacters(std::string& text) {
  size_t offset = 0;
  while (offset < partial_.size()) {
    const Utf8Character character = CharacterAt(partial_, offset);
    if (character.state == Utf8Character::kIncomplete) break;
    if (character.state == Utf8Character::kValid) {
      text.append(partial_, offset, character.size);
    } else {
      text += kReplacementCharacter;
    }
    offset += character.size;
  }
  partial_.erase(0, offset);
}

}  // namespace hearth
