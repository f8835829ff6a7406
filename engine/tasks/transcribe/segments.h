// What a window's tokens mean: which segments are final, and where the next window starts.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/package/speech_info.h"
#include "engine/tasks/transcribe/loudness.h"

namespace hearth {

// Times are samples from the window's start.
struct WindowSegment {
  int start;
  int end;
  std::vector<TokenId> text;
};

struct WindowResult {
  std::vector<WindowSegment> segments;
  int advance = 0;
  // Set if nothing is final: the window must be heard again, closed after so many samples.
  std::optional<int> shortened;
};

struct WindowBounds {
  int samples;
  bool closes;  // No speech goes on past its end.
};

// If the tokens end in one stretch over and over: how many come before its first repeat.
std::optional<size_t> FindLoop(std::span<const TokenId> tokens, const SpeechTokens& ids);

// `ended` says that the model ended the tokens itself. If it did not, and none of them can be
// trusted, this gives nothing.
std::optional<WindowResult> Interpret(std::span<const TokenId> tokens, bool ended,
                                      const SpeechTokens& ids, const WindowBounds& window,
                                      const Loudness& loudness);

}  // namespace hearth
