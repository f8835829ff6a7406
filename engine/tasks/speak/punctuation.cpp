#include "engine/tasks/speak/punctuation.h"

#include <algorithm>

#include "engine/text/unicode.h"

namespace hearth {
namespace {

constexpr Mark kMarks[] = {
    {U'.', ".", true, true},
    {U'?', "?", true, true},
    {U'!', "!", true, true},
    {U'‼', "!", true, true},
    {U',', ", ", false, true},
    {U':', ": ", false, true},
    {U';', "; ", false, true},
    {U'–', "; ", false, true},
    {U'—', "; ", false, true},
    // Piper has nothing here, and so runs two words together.
    {U'…', " ", false, true},
    {U'\u037E', "?", true, true},  // Greek
    {U'\u0589', "", true, false},  // Armenian
    {U'\u061F', "?", true, true},  // Arabic
    {U'\u06D4', ".", true, true},
    {U'\u060C', ", ", false, true},
    {U'\u061B', "; ", false, true},
    {U'\u0964', "", true, false},  // Devanagari
    {U'\u0965', "", true, true},
    {U'\u1362', ".", true, true},  // Ethiopic
    {U'。', "", true, false},
    {U'．', "", true, false},
    {U'？', "", true, false},
    {U'！', "", true, false},
    {U'，', "", false, false},
    {U'、', "", false, false},
    {U'：', "", false, false},
    {U'；', "", false, false},
};

}  // namespace

const Mark* FindMark(char32_t code) {
  const Mark* found = std::ranges::find(kMarks, code, &Mark::code);
  return found == std::end(kMarks) ? nullptr : found;
}

// German closes a quotation with what English opens it with, and Markdown's emphasis has asterisks.
bool IsCloser(char32_t code) {
  const std::string_view category = GeneralCategory(code);
  return code == '"' || code == '\'' || code == '*' || category == "Pe" || category == "Pf" ||
         category == "Pi";
}

size_t EndOfMarks(std::string_view text, size_t offset) {
  const bool needs_space = FindMark(CharacterAt(text, offset).code)->needs_space;
  while (offset < text.size()) {
    const Utf8Character next = CharacterAt(text, offset);
    // Where no space follows a mark, an opening quotation mark belongs to what comes next.
    const bool closes = IsCloser(next.code) && (needs_space || GeneralCategory(next.code) != "Pi");
    if (FindMark(next.code) == nullptr && !closes) break;
    offset += next.size;
  }
  return offset;
}

}  // namespace hearth
