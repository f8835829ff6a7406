// Parses the regular expressions of JSON Schema, which are ECMA-262's.
//
// PCRE2, which the tokenizer uses, can test a whole text, but cannot say how a text may go on.
#pragma once

#include <climits>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/result.h"
#include "engine/tasks/generate/constraint/char_set.h"
#include "engine/tasks/generate/constraint/effort.h"

namespace hearth {

struct PatternNode {
  static constexpr int kUnbounded = INT_MAX;
  enum class Kind : uint8_t {
    kCharacter,
    kSequence,
    kChoice,
    kRepeat,
    kStart,
    kEnd,
    kAhead,
    kNotAhead
  };

  Kind kind;
  std::vector<PatternNode> parts;
  CharSet characters;
  int least = 0;
  int most = 0;
};

// Refuses by name what no finite automaton here can follow, such as a backreference.
Result<PatternNode> ParsePattern(std::string_view text, Effort& effort);

// A pattern that matches `text` literally.
std::string EscapedForPattern(std::string_view text);

}  // namespace hearth
