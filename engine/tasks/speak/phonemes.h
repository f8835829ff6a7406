// Turns sentences into the ids that a voice's graph takes.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/tasks/speak/voice.h"

namespace hearth {

// What one run of the graph says: a sentence, or a part of one that has too many phonemes.
struct Utterance {
  std::string text;  // Empty for the later parts of a sentence.
  PhonemeIds ids;
};

// `phonemes` is valid UTF-8. Those that the voice lacks are left out, and if that leaves only
// punctuation, there is no utterance.
std::vector<Utterance> ToUtterances(const Voice& voice, std::string_view phonemes);

// May wait for espeak-ng; see AskEspeak.
Result<std::vector<Utterance>> Phonemize(const Voice& voice, const Speaker& speaker,
                                         std::span<const std::string> sentences,
                                         const std::function<bool()>& abandoned);

}  // namespace hearth
