// UTF-8 and the few character properties that tokenizers and templates ask about.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "engine/base/result.h"

namespace hearth {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

struct Utf8Character {
  enum State { kValid, kInvalid, kIncomplete };

  char32_t code = 0;  // Only if valid.
  size_t size = 0;    // If not valid, the bytes that one U+FFFD replaces. Never 0.
  State state = kValid;
};

// The character that starts at `offset`, which must be inside `text`.
Utf8Character CharacterAt(std::string_view text, size_t offset);

constexpr bool IsContinuationByte(char byte) { return (byte & 0xC0) == 0x80; }

// Where the character before `offset`, which must not be 0, starts.
size_t PreviousCharacter(std::string_view text, size_t offset);

// Where the extended grapheme cluster that starts at `offset` of valid text ends.
size_t EndOfGrapheme(std::string_view text, size_t offset);

size_t CountCharacters(std::string_view text);
std::string ToUtf8(char32_t code);

// The length of the longest prefix that is valid UTF-8.
size_t ValidUtf8Prefix(std::string_view text);
inline bool IsValidUtf8(std::string_view text) { return ValidUtf8Prefix(text) == text.size(); }

// On invalid text, the error names `what` and the offset of the first bad byte.
Status CheckUtf8(std::string_view text, std::string_view what);

// Two letters, such as "Lu".
std::string_view GeneralCategory(char32_t code);
bool IsWhiteSpace(char32_t code);
bool IsWordCharacter(char32_t code);
bool IsPrintable(char32_t code);
bool HasCase(char32_t code);
std::string ToLower(char32_t code);
std::string ToUpper(char32_t code);

// NFC, NFD, NFKC or NFKD of valid text.
std::string NormalizeUnicode(std::string_view text, bool compose, bool compatibility);

}  // namespace hearth
