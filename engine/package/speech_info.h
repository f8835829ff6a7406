// What it takes to transcribe with a package's graphs.
#pragma once

#include <string>
#include <vector>

#include "engine/base/token.h"
#include "engine/package/node_info.h"

namespace hearth {

// A window is 30 seconds: so many frames of features, and half as many of the encoder's states.
inline constexpr int kWindowFrames = 3000;
inline constexpr int kWindowStates = kWindowFrames / 2;

struct SpeechTokens {
  TokenId end = 0;  // Those below it are text.
  TokenId start = 0;
  TokenId translate = 0;
  TokenId transcribe = 0;
  TokenId previous = 0;
  TokenId no_speech = 0;
  TokenId no_timestamps = 0;  // Those above it are timestamps, one for each state.
};

struct Language {
  std::string code;
  TokenId token;
};

struct SpeechInfo {
  int mel_bins = 0;
  int state_width = 0;
  // Indices of graphs. `first` reads the encoder's states, and `step` takes tokens. On the fused
  // path `first` only makes keys and values of them. On the generic one it takes the first tokens.
  int encoder = kNone;
  int first = kNone;
  int step = kNone;
  SpeechTokens tokens;
  std::vector<Language> languages;  // None in a model that knows only English.
  std::vector<TokenId> suppressed;
  std::vector<TokenId> suppressed_at_start;
  std::string language;             // The code for a request that names none. Empty detects it.
  bool translates = false;          // Even if a request does not ask for that.
  int latest_first_timestamp = 50;  // In states.
};

}  // namespace hearth
