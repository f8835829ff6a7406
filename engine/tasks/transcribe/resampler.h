// Converts an app's PCM, in pieces of any size, to one channel at kSampleRate.
#pragma once

#include <memory>
#include <vector>

#include "engine/base/file.h"
#include "engine/base/result.h"

struct soxr;

namespace hearth {

inline constexpr uint32_t kLowestSampleRate = 4000;
inline constexpr uint32_t kHighestSampleRate = 384000;
inline constexpr uint32_t kMaxChannels = 32;

// Little-endian and interleaved.
struct PcmFormat {
  uint32_t rate;
  uint32_t channels;
  bool floats;  // True for 32-bit floats, false for 16-bit integers.

  size_t frame_bytes() const { return size_t{channels} * (floats ? 4 : 2); }
};

class Resampler {
 public:
  static Result<Resampler> Create(const PcmFormat& format);

  const PcmFormat& format() const { return format_; }

  // Takes whole frames. With `last`, also flushes the samples that are still buffered.
  Result<std::vector<float>> Convert(Bytes frames, bool last);

  // An invalid sample, such as NaN, ends the audio just before that sample. This then says why.
  const Status& damage() const { return damage_; }

 private:
  explicit Resampler(const PcmFormat& format) : format_(format) {}

  std::vector<float> MixBlocks(bool last);

  PcmFormat format_;
  std::vector<float> unmixed_;  // Less than a block, between calls.
  Status damage_;
  std::shared_ptr<soxr> filter_;  // Null if the input is already at kSampleRate.
};

}  // namespace hearth
