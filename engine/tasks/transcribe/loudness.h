// Finds silence, pauses and steady noise from the level of audio, measured every tenth of a second.
#pragma once

#include <optional>
#include <span>
#include <vector>

namespace hearth {

// Returns the samples scaled to a full scale of 1. Some programs leave floats at the scale of 8-,
// 16-, 24- or 32-bit integers.
std::vector<float> AtUnitScale(std::span<const float> samples);

class Loudness {
 public:
  explicit Loudness(std::span<const float> samples);

  // Silence must be skipped, since Whisper makes up words for it.
  bool silent() const;

  // Whether the level hardly varies, as in a hum or a hiss but not in speech.
  bool steady() const;
  // Much quieter than anyone who talks to the same microphone.
  bool IsFaintBeside(const Loudness& other) const;

  // Whether the audio after `sample` comes near the loudest level, for long enough to be a sound.
  bool SoundsAfter(int sample) const;

  // If the audio has a long start that is far quieter than what follows, returns the sample at
  // which that start ends. The start may still hold speech.
  std::optional<int> QuietStart() const;

  // The sample in the last third at which a cut is least likely to split a word.
  int LateGap() const;

  // A sample within the last pause that follows some sound.
  std::optional<int> LastPause() const;

 private:
  // The middle sample of the quietest stretch from `first` up to `end`. A tie goes to the last.
  int QuietestSample(int first, int end) const;

  std::vector<float> powers_;
  float loudest_ = 0;
};

}  // namespace hearth
