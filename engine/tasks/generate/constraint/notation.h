// How values are written. JSON is the usual way, but a model may have learned another for the
// arguments of its tool calls.
#pragma once

#include <optional>
#include <string>

#include "engine/tasks/generate/constraint/schema.h"

namespace hearth {

struct Notation {
  std::string quote = "\"";
  bool escapes = true;  // Otherwise a string is raw, and cannot hold its quote.
  bool quotes_keys = true;
  bool takes_python_words = false;  // True, False and None, beside JSON's words.

  // Unset if the value cannot be written.
  std::optional<std::string> Write(const Json& value) const;
  std::optional<std::string> WriteKey(const std::string& key) const;
  // How a string writes the ASCII character `byte`.
  std::string Escaped(char byte) const;

  bool operator==(const Notation&) const = default;
};

// Arguments that are written one by one, not as an object.
struct ArgumentFrames {
  // An argument is `before_key`, its key, `after_key`, its value and `after_value`.
  struct Frame {
    std::string before_key;
    std::string after_key;
    std::string after_value;
    Types types = 0;
    // If there are any, the value is a raw string. It runs up to the first of these, each of which
    // starts with `after_value`, less its white space.
    std::vector<std::string> text_ends;
  };

  std::vector<Frame> frames;
  std::string separator;
};

// The characters of a key that has no quotes, as a pattern.
inline constexpr std::string_view kBareKeyPattern = R"(^[\w$.@\-\u0080-\u{10FFFF}]+$)";

}  // namespace hearth
