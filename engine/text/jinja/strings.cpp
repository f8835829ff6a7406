#include "engine/text/jinja/strings.h"

#include <algorithm>
#include <string>
#include <unordered_set>

#include "engine/base/find_text.h"
#include "engine/text/jinja/budget.h"
#include "engine/text/unicode.h"

namespace hearth::jinja {
namespace {

constexpr size_t kNone = std::string_view::npos;

// Python also counts the four separator controls.
bool IsSpace(char32_t code) { return IsWhiteSpace(code) || (code >= 0x1C && code <= 0x1F); }

bool EndsLine(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

// White space, unless characters are given.
class Strippable {
 public:
  explicit Strippable(const MarkedText* characters) : is_space_(characters == nullptr) {
    for (size_t offset = 0; characters != nullptr && offset < characters->size();) {
      const Utf8Character character = CharacterAt(characters->text(), offset);
      codes_.insert(character.code);
      offset += character.size;
    }
  }

  bool Has(char32_t code) const { return is_space_ ? IsSpace(code) : codes_.contains(code); }

 private:
  bool is_space_;
  std::unordered_set<char32_t> codes_;
};

// The offset of the first character from `offset` that `matches`, or the size.
size_t FindCharacter(std::string_view text, size_t offset, auto matches) {
  while (offset < text.size()) {
    const Utf8Character character = CharacterAt(text, offset);
    if (matches(character.code)) break;
    offset += character.size;
  }
  return offset;
}

Status AddPiece(Items& pieces, const MarkedText& text, size_t begin, size_t end) {
  pieces.push_back(Value::String(text.Slice(begin, end)));
  return CheckItemCount(pieces.size());
}

}  // namespace

size_t LeadingSpace(std::string_view text, const MarkedText* characters) {
  const Strippable strippable(characters);
  return FindCharacter(text, 0, [&](char32_t code) { return !strippable.Has(code); });
}

size_t TrailingSpace(std::string_view text, const MarkedText* characters) {
  const Strippable strippable(characters);
  size_t end = text.size();
  while (end > 0 && strippable.Has(CharacterAt(text, PreviousCharacter(text, end)).code)) {
    end = PreviousCharacter(text, end);
  }
  return text.size() - end;
}

MarkedText Strip(const MarkedText& text, const MarkedText* characters, Ends ends) {
  const size_t begin = ends == Ends::kRight ? 0 : LeadingSpace(text.text(), characters);
  const size_t dropped = ends == Ends::kLeft ? 0 : TrailingSpace(text.text(), characters);
  return text.Slice(begin, std::max(begin, text.size() - dropped));
}

Result<Items> Split(const MarkedText& text, const MarkedText* separator, int64_t limit) {
  const std::string_view view = text.text();
  Items pieces;
  if (separator == nullptr) {
    for (size_t begin = LeadingSpace(view); begin < view.size();) {
      const size_t end =
          std::ssize(pieces) == limit ? view.size() : FindCharacter(view, begin, IsSpace);
      HEARTH_TRY(AddPiece(pieces, text, begin, end));
      begin = end + LeadingSpace(view.substr(end));
    }
    return pieces;
  }
  if (separator->empty()) return Fail(ErrorCode::kInvalidArgument, "the separator is empty");
  for (size_t begin = 0;;) {
    const size_t end =
        std::ssize(pieces) == limit ? kNone : FindText(view, separator->text(), begin);
    HEARTH_TRY(AddPiece(pieces, text, begin, std::min(end, view.size())));
    if (end == kNone) return pieces;
    begin = end + separator->size();
  }
}

Result<Items> SplitFromRight(const MarkedText& text, const MarkedText& separator, int64_t limit) {
  if (separator.empty()) return Fail(ErrorCode::kInvalidArgument, "the separator is empty");
  // Searching the reversed bytes is linear, which rfind is not.
  const std::string reversed(text.text().rbegin(), text.text().rend());
  const std::string needle(separator.text().rbegin(), separator.text().rend());
  Items pieces;
  for (size_t done = 0;;) {
    const size_t found = std::ssize(pieces) == limit ? kNone : FindText(reversed, needle, done);
    HEARTH_TRY(
        AddPiece(pieces, text, found == kNone ? 0 : text.size() - found, text.size() - done));
    if (found == kNone) break;
    done = found + needle.size();
  }
  std::ranges::reverse(pieces);
  return pieces;
}

Result<Items> SplitLines(const MarkedText& text) {
  const std::string_view view = text.text();
  Items lines;
  for (size_t begin = 0; begin < view.size();) {
    const size_t end = FindCharacter(view, begin, EndsLine);
    HEARTH_TRY(AddPiece(lines, text, begin, end));
    if (end == view.size()) break;
    begin = end + (view.substr(end).starts_with("\r\n") ? 2 : CharacterAt(view, end).size);
  }
  return lines;
}

Result<MarkedText> Replace(const MarkedText& text, std::string_view from, const MarkedText& to,
                           int64_t limit) {
  MarkedText result;
  size_t done = 0;
  for (size_t at = FindText(text.text(), from), count = 0;
       at != kNone && count != static_cast<size_t>(limit); ++count) {
    result.Append(text, done, at);
    result.Append(to);
    HEARTH_TRY(CheckStringSize(result.size()));
    done = at + from.size();
    // The empty string is found once between each two characters.
    const size_t skip = !from.empty()      ? 0
                        : at < text.size() ? CharacterAt(text.text(), at).size
                                           : 1;
    at = FindText(text.text(), from, done + skip);
  }
  result.Append(text, done, text.size());
  return result;
}

MarkedText ChangeCase(const MarkedText& text, Case target) {
  MarkedText result;
  bool upper = target != Case::kLower;
  for (size_t offset = 0; offset < text.size();) {
    const auto [code, size, state] = CharacterAt(text.text(), offset);
    result.Append(upper ? ToUpper(code) : ToLower(code), text.AnyMarked(offset, offset + 1));
    offset += size;
    if (target == Case::kCapitalized) upper = false;
    if (target == Case::kTitleMethod) upper = !HasCase(code);
    if (target == Case::kTitleFilter) {
      upper = IsSpace(code) || std::u32string_view(U"-({[<").find(code) != kNone;
    }
  }
  return result;
}

}  // namespace hearth::jinja
