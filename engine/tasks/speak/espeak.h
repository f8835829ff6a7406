// Gets phonemes from espeak-ng. It is under the GPL, so it runs as a process of its own.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/base/result.h"

namespace hearth {

// Returns each sentence in the International Phonetic Alphabet, with the punctuation that Piper
// keeps. The sentences are a SentenceSplitter's. Blocks for some tens of milliseconds, and at most
// until `abandoned` returns true or 10 seconds have passed.
Result<std::vector<std::string>> AskEspeak(const std::string& espeak_voice,
                                           std::span<const std::string> sentences,
                                           const std::function<bool()>& abandoned);

}  // namespace hearth
