#include "engine/tasks/generate/chat/markers.h"

#include <algorithm>
#include <cctype>

#include "engine/text/token_codes.h"
#include "engine/text/unicode.h"

namespace hearth {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr size_t kMaxKeyBytes = 1024;
constexpr size_t kMaxTagBytes = 64;

bool IsSpace(char byte) { return kSpace.find(byte) != std::string_view::npos; }
bool IsWordByte(char byte) { return std::isalnum(static_cast<uint8_t>(byte)) != 0 || byte == '_'; }

// How much of `text` fills the hole that `marker` starts with.
size_t HoleLength(std::string_view marker, std::string_view text) {
  if (marker[0] != kKeyHole) {
    text = text.substr(0, kMaxNameBytes + 1);
    return std::ranges::find_if_not(text, IsNameCharacter) - text.begin();
  }
  text = text.substr(0, kMaxKeyBytes);
  const std::string_view next = Trimmed(marker.substr(1)).substr(0, 1);
  return std::min({text.find_first_of(next), text.find('\n'), text.size()});
}

size_t UnitLength(std::string_view text) {
  if (IsWordByte(text[0])) return std::ranges::find_if_not(text, IsWordByte) - text.begin();
  if (text[0] == '<' || text[0] == '[') {
    const std::string_view inside = text.substr(1, kMaxTagBytes);
    const size_t end = inside.find_first_of(text[0] == '<' ? "<> \n\1\2" : "[]{ \n\"\1\2");
    if (end != std::string_view::npos && end > 0 && inside[end] == (text[0] == '<' ? '>' : ']') &&
        !HasTokenCode(inside.substr(0, end)))
      return end + 2;
  }
  return std::find_if_not(text.begin() + 1, text.end(), IsContinuationByte) - text.begin();
}

template <class Iterator>
size_t EqualBytes(Iterator a, const Iterator& a_end, Iterator b, const Iterator& b_end) {
  size_t bytes = 0;
  for (; a != a_end && b != b_end && *a == *b; ++a, ++b) bytes += a->size();
  return bytes;
}

}  // namespace

bool IsNameCharacter(char byte) { return IsWordByte(byte) || byte == '-' || byte == '.'; }

size_t LeadingSpace(std::string_view text) {
  return std::min(text.find_first_not_of(kSpace), text.size());
}

std::string_view WithoutLastSpace(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string_view Trimmed(std::string_view text) {
  return WithoutLastSpace(text.substr(LeadingSpace(text)));
}

MarkerMatch MatchMarker(std::string_view marker, std::string_view text, bool last) {
  const MarkerMatch unfinished{last ? MarkerMatch::kNo : MarkerMatch::kMaybe};
  marker = Trimmed(marker);
  MarkerMatch match{MarkerMatch::kYes};
  size_t& at = match.length;
  for (size_t index = 0; index < marker.size(); ++index) {
    const char expected = marker[index];
    // A model may lay out JSON otherwise than its template does.
    if (index == 0 || IsSpace(expected) || marker[index - 1] == '{')
      at += LeadingSpace(text.substr(at));
    if (IsSpace(expected)) continue;
    if (at == text.size()) return unfinished;
    if (expected < kNameHole || expected > kKeyHole) {
      if (text[at++] != expected) return {};
      continue;
    }
    const size_t length = HoleLength(marker.substr(index), text.substr(at));
    if (length == 0) return {};
    if (expected != kIdHole && match.capture.empty()) match.capture = text.substr(at, length);
    if ((at += length) == text.size() && !last) return unfinished;
  }
  return match;
}

bool EndsWithMarker(std::string_view text, std::string_view marker) {
  std::string whole(text), end(marker);
  std::erase_if(whole, IsSpace);
  std::erase_if(end, IsSpace);
  return !end.empty() && whole.ends_with(end);
}

std::vector<std::string_view> UnitsOf(std::string_view marker) {
  std::vector<std::string_view> units;
  for (; !marker.empty(); marker.remove_prefix(units.back().size()))
    units.push_back(marker.substr(0, UnitLength(marker)));
  return units;
}

bool IsTag(std::string_view unit) {
  return unit.size() > 2 && (StartsTokenCode(unit[0]) || unit[0] == '<' || unit[0] == '[');
}

size_t CommonPrefix(std::string_view a, std::string_view b) {
  const auto x = UnitsOf(a), y = UnitsOf(b);
  return EqualBytes(x.begin(), x.end(), y.begin(), y.end());
}

size_t CommonSuffix(std::string_view a, std::string_view b) {
  const auto x = UnitsOf(a), y = UnitsOf(b);
  return EqualBytes(x.rbegin(), x.rend(), y.rbegin(), y.rend());
}

}  // namespace hearth
