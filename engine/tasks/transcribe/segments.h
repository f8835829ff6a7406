// Interprets an audio window's tokens: which segments are final, and where the next audio window
// starts.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/package/speech_info.h"
#include "engine/tasks/transcribe/loudness.h"

namespace hearth {

// Times are in samples from the start of the audio window.
struct WindowSegment {
  int start;
  int end;
  std::vector<TokenId> text;
};

// How sure the model was of an audio window's tokens.
struct Confidence {
  float mean_logprob = 0;
  float no_speech_probability = 0;
  float temperature = 0;
};

struct WindowResult {
  std::vector<WindowSegment> segments;
  int advance = 0;
  // Set if no segment is final: the audio window must be transcribed again, cut to this many
  // samples.
  std::optional<int> shortened;
};

struct WindowBounds {
  int samples;
  bool closes;  // No speech continues past the end of this audio window.
};

// If the tokens end in a run that repeats over and over, returns how many tokens come before its
// first repeat.
std::optional<size_t> FindLoop(std::span<const TokenId> tokens, const SpeechTokens& ids);

// `ended` says that the model generated its end token. Returns nullopt if it did not and no segment
// can be trusted.
std::optional<WindowResult> Interpret(std::span<const TokenId> tokens, bool ended,
                                      const SpeechTokens& ids, const WindowBounds& window,
                                      const Loudness& loudness);

}  // namespace hearth
