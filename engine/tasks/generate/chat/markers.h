// A *marker* is a piece of a template's own text, such as "\n</think>\n\n". It may hold the codes
// of special tokens, and holes for what differs from call to call. Its white space is optional.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hearth {

inline constexpr char kNameHole = '\1';
inline constexpr char kIdHole = '\2';  // A call's id or number.
inline constexpr char kKeyHole = '\3';
inline constexpr size_t kMaxNameBytes = 64;

bool IsNameCharacter(char byte);

size_t LeadingSpace(std::string_view text);
std::string_view WithoutLastSpace(std::string_view text);
std::string_view Trimmed(std::string_view text);
inline bool IsBlank(std::string_view text) { return LeadingSpace(text) == text.size(); }

struct MarkerMatch {
  enum Result : uint8_t { kNo, kMaybe, kYes };

  Result result = kNo;
  size_t length = 0;         // Without any white space that follows.
  std::string_view capture;  // What stood in the first hole for a name or a key.
};

// Whether `text` starts with the marker, after any white space. Unless `last`, more text may come.
MarkerMatch MatchMarker(std::string_view marker, std::string_view text, bool last);

// Whether `text` ends with the marker, whatever the white space in either. False for a blank
// marker.
bool EndsWithMarker(std::string_view text, std::string_view marker);

// The pieces that a marker is never cut within: a special token, a tag such as </think> or [ARGS],
// a word, or any other character.
std::vector<std::string_view> UnitsOf(std::string_view marker);
bool IsTag(std::string_view unit);  // Or a special token.

// In bytes, of whole units.
size_t CommonPrefix(std::string_view a, std::string_view b);
size_t CommonSuffix(std::string_view a, std::string_view b);

}  // namespace hearth
