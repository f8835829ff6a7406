// What the level of some audio says, a tenth of a second at a time.
#pragma once

#include <optional>
#include <span>
#include <vector>

namespace hearth {

class Loudness {
 public:
  explicit Loudness(std::span<const float> samples);

  // Whisper makes up words for silence.
  bool silent() const;

  // As a hum or a hiss is, and speech is not.
  bool steady() const;

  // Whether anything after that sample is nearly as loud as the loudest, for long enough.
  bool SoundsAfter(int sample) const;

  // How many samples can be left out of a long quiet start.
  int QuietStart() const;

  // A sample within the last pause that follows some sound.
  std::optional<int> LastPause() const;

 private:
  std::vector<float> powers_;
  float loudest_ = 0;
};

}  // namespace hearth
