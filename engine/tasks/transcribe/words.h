// Joins a segment's timed tokens into words.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/tasks/transcribe/alignment.h"

namespace hearth {

class Tokenizer;

// Times are in samples, as in TimedToken.
struct Word {
  std::string text;  // With the space before it, and the punctuation around it.
  int start;
  int end;
  float probability;
};

// The words lie within `start` and `end`, which are the segment's. In a language that writes no
// spaces, each token that ends a character is a word.
std::vector<Word> JoinWords(std::span<const TimedToken> tokens, const Tokenizer& tokenizer,
                            std::string_view language, int start, int end);

}  // namespace hearth
