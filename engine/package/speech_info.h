// The settings needed to transcribe with a package's graphs.
#pragma once

#include <string>
#include <vector>

#include "engine/base/token.h"

namespace hearth {

// An audio window is 30 seconds: this many feature frames, and half as many positions of encoder
// output.
inline constexpr int kWindowFrames = 3000;
inline constexpr int kEncoderPositions = kWindowFrames / 2;

struct SpeechTokens {
  TokenId end = 0;  // Lower ids are text.
  TokenId start = 0;
  TokenId translate = 0;
  TokenId transcribe = 0;
  TokenId previous = 0;
  TokenId no_speech = 0;
  TokenId no_timestamps = 0;  // Higher ids are timestamps, one for each encoder position.
};

struct Language {
  std::string code;
  TokenId token;
};

struct SpeechInfo {
  int mel_bins = 0;
  // The width of the encoder output.
  int state_width = 0;
  SpeechTokens tokens;
  std::vector<Language> languages;  // Empty for an English-only model.
  std::vector<TokenId> suppressed;
  std::vector<TokenId> suppressed_at_start;
  std::string language;     // The code for a request that names no language. Empty means detect it.
  bool translates = false;  // Translate even if a request does not ask for it.
  int latest_first_timestamp = 50;  // In encoder positions of 20 ms.
  // The cross-attention heads that follow the speech, for timing words: a layer, a head, and so on.
  std::vector<int> alignment_heads;
};

}  // namespace hearth
