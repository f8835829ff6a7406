// Translates the regular expressions of tokenizer.json from Oniguruma's syntax to PCRE2's.
#pragma once

#include <string>
#include <string_view>

#include "engine/base/result.h"

namespace hearth {

// `pattern` must be valid UTF-8. A construct that is not translated is refused by name.
Result<std::string> TranslatePattern(std::string_view pattern);

// The pattern that matches exactly `text`.
std::string LiteralPattern(std::string_view text);

}  // namespace hearth
