// What the level of some audio says, a tenth of a second at a time.
#pragma once

#include <optional>
#include <span>
#include <vector>

namespace hearth {

// The samples from -1 to 1. Some programs leave floats at the scale of 8-, 16-, 24- or 32-bit
// integers.
std::vector<float> AtUnitScale(std::span<const float> samples);

class Loudness {
 public:
  explicit Loudness(std::span<const float> samples);

  // Whisper makes up words for silence.
  bool silent() const;

  // As a hum or a hiss is, and speech is not.
  bool steady() const;

  // Whether anything after that sample is nearly as loud as the loudest, for long enough.
  bool SoundsAfter(int sample) const;

  // Where a long start ends that is far quieter than what follows. It may still hold speech.
  std::optional<int> QuietStart() const;

  // A sample of the last third where a cut is least likely to split a word.
  int LateGap() const;

  // A sample within the last pause that follows some sound.
  std::optional<int> LastPause() const;

 private:
  // The middle of the quietest of the stretches from `first` to before `end`; of equals, the last.
  int QuietestSample(int first, int end) const;

  std::vector<float> powers_;
  float loudest_ = 0;
};

}  // namespace hearth
