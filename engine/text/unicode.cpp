#include "engine/text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <vector>

namespace hearth {
namespace {

utf8proc_category_t CategoryOf(char32_t code) {
  return utf8proc_category(static_cast<int32_t>(code));
}

int CombiningClass(int32_t code) { return utf8proc_get_property(code)->combining_class; }

// utf8proc orders marks by insertion, which is quadratic in a long run of them.
void SortCombiningMarks(std::vector<int32_t>& codes) {
  const auto is_starter = [](int32_t code) { return CombiningClass(code) == 0; };
  for (auto run = codes.begin(); run != codes.end();) {
    run = std::find_if_not(run, codes.end(), is_starter);
    const auto end = std::find_if(run, codes.end(), is_starter);
    std::stable_sort(run, end,
                     [](int32_t a, int32_t b) { return CombiningClass(a) < CombiningClass(b); });
    run = end;
  }
}

}  // namespace

Utf8Character CharacterAt(std::string_view text, size_t offset) {
  const auto lead = static_cast<unsigned char>(text[offset]);
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xC2 || lead > 0xF4) return {0, 1, Utf8Character::kInvalid};
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7F >> size);
  for (size_t i = 1; i < size; ++i, low = 0x80, high = 0xBF) {
    if (offset + i == text.size()) return {0, i, Utf8Character::kIncomplete};
    const auto byte = static_cast<unsigned char>(text[offset + i]);
    if (byte < low || byte > high) return {0, i, Utf8Character::kInvalid};
    code = code << 6 | (byte & 0x3F);
  }
  return {code, size};
}

size_t PreviousCharacter(std::string_view text, size_t offset) {
  do {
    --offset;
  } while (offset > 0 && IsContinuationByte(text[offset]));
  return offset;
}

size_t EndOfGrapheme(std::string_view text, size_t offset) {
  utf8proc_int32_t state = 0;
  Utf8Character current = CharacterAt(text, offset);
  for (offset += current.size; offset < text.size(); offset += current.size) {
    const auto previous = static_cast<utf8proc_int32_t>(current.code);
    current = CharacterAt(text, offset);
    const auto code = static_cast<utf8proc_int32_t>(current.code);
    if (utf8proc_grapheme_break_stateful(previous, code, &state)) break;
  }
  return offset;
}

size_t CountCharacters(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), IsContinuationByte);
}

std::string ToUtf8(char32_t code) {
  utf8proc_uint8_t bytes[4];
  return {bytes, bytes + utf8proc_encode_char(static_cast<int32_t>(code), bytes)};
}

size_t ValidUtf8Prefix(std::string_view text) {
  size_t offset = 0;
  while (offset < text.size()) {
    const Utf8Character character = CharacterAt(text, offset);
    if (character.state != Utf8Character::kValid) break;
    offset += character.size;
  }
  return offset;
}

Status CheckUtf8(std::string_view text, std::string_view what) {
  const size_t valid = ValidUtf8Prefix(text);
  if (valid == text.size()) return {};
  return Fail(ErrorCode::kInvalidArgument, "{} is not valid UTF-8: byte 0x{:02X} at offset {}",
              what, static_cast<unsigned char>(text[valid]), valid);
}

std::string_view GeneralCategory(char32_t code) {
  return utf8proc_category_string(static_cast<utf8proc_int32_t>(code));
}

bool IsWhiteSpace(char32_t code) {
  if ((code >= '\t' && code <= '\r') || code == 0x85) return true;
  const auto category = CategoryOf(code);
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

bool IsWordCharacter(char32_t code) {
  const auto category = CategoryOf(code);
  const bool is_joiner = code == 0x200C || code == 0x200D;
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || is_joiner;
}

bool IsPrintable(char32_t code) {
  const auto category = CategoryOf(code);
  return code == ' ' || (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_SO);
}

bool HasCase(char32_t code) {
  const auto category = CategoryOf(code);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

std::string ToLower(char32_t code) {
  if (code == U'İ') return "i\u0307";
  return ToUtf8(utf8proc_tolower(static_cast<int32_t>(code)));
}

std::string ToUpper(char32_t code) {
  if (code == U'ß') return "SS";
  return ToUtf8(utf8proc_toupper(static_cast<int32_t>(code)));
}

std::string NormalizeUnicode(std::string_view text, bool compose, bool compatibility) {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | (compatibility ? UTF8PROC_COMPAT : 0) |
                                     (compose ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE));
  std::vector<int32_t> codes;
  codes.reserve(text.size());
  for (size_t offset = 0; offset < text.size();) {
    const Utf8Character character = CharacterAt(text, offset);
    int32_t parts[32];  // The longest decomposition, of U+FDFA, has 18.
    const auto count = utf8proc_decompose_char(static_cast<int32_t>(character.code), parts,
                                               std::size(parts), options, nullptr);
    codes.insert(codes.end(), parts, parts + std::clamp<ptrdiff_t>(count, 0, std::size(parts)));
    offset += character.size;
  }
  SortCombiningMarks(codes);
  const auto count = utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options);
  std::string result;
  for (ptrdiff_t i = 0; i < count; ++i) result += ToUtf8(codes[i]);
  return result;
}

}  // namespace hearth
