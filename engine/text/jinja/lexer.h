// Cuts a template into tokens, with trim_blocks and lstrip_blocks on, as transformers has them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/result.h"

namespace hearth::jinja {

struct Token {
  enum Kind : uint8_t {
    kText,
    kOpenOutput,  // {{
    kOpenBlock,   // {%
    kClose,       // }} or %}
    kName,
    kString,  // With its escapes resolved.
    kInteger,
    kFloat,
    kSymbol,
    kEnd,
  };

  Kind kind = kEnd;
  std::string text;
  int line = 0;
};

// `source` is valid UTF-8, with \n for line endings. The last token is kEnd.
Result<std::vector<Token>> Lex(std::string_view source);

}  // namespace hearth::jinja
