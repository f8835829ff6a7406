// Python's operations on strings, keeping each character's mark.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "engine/base/result.h"
#include "engine/text/jinja/value.h"
#include "engine/text/marked_text.h"

namespace hearth::jinja {

// How many bytes at one end of `text` are white space, or are among `characters` if that is given.
size_t LeadingSpace(std::string_view text, const MarkedText* characters = nullptr);
size_t TrailingSpace(std::string_view text, const MarkedText* characters = nullptr);

enum class Ends { kLeft, kRight, kBoth };
MarkedText Strip(const MarkedText& text, const MarkedText* characters, Ends ends);

// Without a `separator`, splits at runs of white space. A negative `limit` is no limit.
Result<Items> Split(const MarkedText& text, const MarkedText* separator, int64_t limit);
Result<Items> SplitFromRight(const MarkedText& text, const MarkedText& separator, int64_t limit);
Result<Items> SplitLines(const MarkedText& text);

// The replacement keeps its own marks, so a template may turn a caller's <image> into a token.
Result<MarkedText> Replace(const MarkedText& text, std::string_view from, const MarkedText& to,
                           int64_t limit);

// The title filter starts a word after a space, hyphen or bracket; the method, after any
// non-letter.
enum class Case { kLower, kUpper, kCapitalized, kTitleFilter, kTitleMethod };
MarkedText ChangeCase(const MarkedText& text, Case target);

}  // namespace hearth::jinja
