// The punctuation marks that end a clause or a sentence, as espeak-ng and Piper treat them.
#pragma once

#include <string_view>

namespace hearth {

struct Mark {
  char32_t code;
  std::string_view phonemes;  // What Piper's voices were trained to find in its place.
  bool ends_sentence;
  bool needs_space;  // It ends nothing within a word or a number, as in "3.5" or "10:30".
};

// Null for any other character.
const Mark* FindMark(char32_t code);

// Whether it is a quotation mark or a bracket that may stand between a mark and the next space.
bool IsCloser(char32_t code);

// Where the marks and closers that follow one another from `offset` of valid UTF-8 end.
size_t EndOfMarks(std::string_view text, size_t offset);

}  // namespace hearth
