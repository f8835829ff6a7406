#include "converter/text/patterns.h"

#include <cctype>

namespace hearth {
namespace {

// Letters that mean the same after a backslash in both syntaxes.
constexpr std::string_view kCommonEscapes = "AzZdDfnrtpPx";

}  // namespace

Result<std::string> TranslatePattern(std::string_view pattern) {
  const auto refuse = [&](std::string_view construct) {
    return Fail(ErrorCode::kUnsupported, "{} in the pattern {} is not implemented", construct,
                pattern);
  };
  std::string result;
  bool in_class = false;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const std::string_view rest = pattern.substr(i);
    size_t length = 1;
    if (rest.starts_with("\\s") || rest.starts_with("\\S")) {
      // PCRE2's own \s also takes U+180E, which is no longer white space.
      result += rest[1] == 's' ? "\\p{White_Space}" : "\\P{White_Space}";
      ++i;
      continue;
    }
    if (rest[0] == '\\' && rest.size() > 1) {
      if (std::isalpha(static_cast<unsigned char>(rest[1])) &&
          kCommonEscapes.find(rest[1]) == std::string_view::npos) {
        return refuse(rest.substr(0, 2));
      }
      const bool has_braces =
          rest.substr(1, 2) == "p{" || rest.substr(1, 2) == "P{" || rest.substr(1, 2) == "x{";
      length = has_braces && rest.find('}') != std::string_view::npos ? rest.find('}') + 1 : 2;
    } else if (in_class) {
      if (rest[0] == '[') return refuse("a class inside a class");
      if (rest.starts_with("&&")) return refuse("the intersection &&");
      in_class = rest[0] != ']';
    } else if (rest.starts_with("}+") || rest.starts_with("{,") || rest.starts_with("(?m")) {
      return refuse(rest.substr(0, rest[0] == '(' ? 3 : 2));
    } else {
      in_class = rest[0] == '[';
    }
    result += rest.substr(0, length);
    i += length - 1;
  }
  return result;
}

std::string LiteralPattern(std::string_view text) {
  std::string pattern;
  for (const char byte : text) {
    if (std::ispunct(static_cast<unsigned char>(byte))) pattern += '\\';
    pattern += byte;
  }
  return pattern;
}

}  // namespace hearth
