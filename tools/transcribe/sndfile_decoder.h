// Decodes one audio stream with libsndfile.
#pragma once

#include <sndfile.h>

#include "tools/transcribe/audio_decoder.h"

namespace hearth {

class SndfileDecoder final : public AudioDecoder {
 public:
  // Takes ownership of the result of an sf_open function, which may be null. A stream that has
  // fewer frames than `promised` is reported as damaged.
  static Result<std::unique_ptr<AudioDecoder>> Adopt(SNDFILE* file, const SF_INFO& info,
                                                     sf_count_t promised = 0);

  Result<std::vector<float>> Read() override;
  AudioFormat format() const override { return {info_.samplerate, info_.channels}; }
  std::optional<double> seconds() const override;

 private:
  SndfileDecoder(SNDFILE* file, const SF_INFO& info, sf_count_t promised)
      : file_(file, sf_close), info_(info), promised_(promised) {}

  double SecondsOf(sf_count_t frames) const {
    return static_cast<double>(frames) / info_.samplerate;
  }

  const std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file_;
  const SF_INFO info_;
  const sf_count_t promised_;
  sf_count_t frames_read_ = 0;
};

}  // namespace hearth
