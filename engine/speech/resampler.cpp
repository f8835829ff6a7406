#include "engine/speech/resampler.h"

#include <soxr.h>

#include <cmath>
#include <cstring>

#include "engine/speech/features.h"

namespace hearth {
namespace {

// Some programs leave floats at the scale of 16-bit integers. Far more would overflow a power.
constexpr float kLargestSample = 1e6;

// Up to the first frame that is no sound, which `damage` then describes.
template <class Sample>
std::vector<float> Mix(Bytes frames, uint32_t channels, float full_scale, Status& damage) {
  std::vector<float> mixed(frames.size() / sizeof(Sample) / channels);
  const std::byte* next = frames.data();
  for (float& sum : mixed) {
    for (uint32_t channel = 0; channel < channels; ++channel, next += sizeof(Sample)) {
      Sample sample;
      std::memcpy(&sample, next, sizeof sample);
      sum += sample;
    }
    sum /= full_scale * static_cast<float>(channels);
    if (std::abs(sum) <= kLargestSample) continue;
    damage = Fail(ErrorCode::kInvalidArgument,
                  "the audio has a sample of {}; floats should lie from -1 to 1", sum);
    mixed.resize(&sum - mixed.data());
    break;
  }
  return mixed;
}

}  // namespace

Result<Resampler> Resampler::Create(const PcmFormat& format) {
  HEARTH_REQUIRE(format.rate >= kLowestSampleRate && format.rate <= kHighestSampleRate,
                 "the sample rate is {} Hz, and must be from {} to {}", format.rate,
                 kLowestSampleRate, kHighestSampleRate);
  HEARTH_REQUIRE(format.channels >= 1 && format.channels <= kMaxChannels,
                 "the audio has {} channels, and may have from 1 to {}", format.channels,
                 kMaxChannels);
  Resampler resampler(format);
  if (format.rate == kSampleRate) return resampler;
  soxr_error_t error = nullptr;
  soxr_t filter = soxr_create(format.rate, kSampleRate, 1, &error, nullptr, nullptr, nullptr);
  if (error != nullptr) return Fail(ErrorCode::kInternal, "cannot resample: {}", error);
  resampler.filter_.reset(filter, soxr_delete);
  return resampler;
}

Result<std::vector<float>> Resampler::Convert(Bytes frames, bool last) {
  std::vector<float> mixed = format_.floats
                                 ? Mix<float>(frames, format_.channels, 1, damage_)
                                 : Mix<int16_t>(frames, format_.channels, 32768, damage_);
  if (!filter_) return mixed;
  last = last || !damage_;
  std::vector<float> out;
  std::array<float, 4096> piece;
  for (std::span<const float> rest = mixed; last || !rest.empty();) {
    size_t used = 0, made = 0;
    // No input means the end.
    if (const soxr_error_t error =
            soxr_process(filter_.get(), rest.empty() ? nullptr : rest.data(), rest.size(), &used,
                         piece.data(), piece.size(), &made)) {
      return Fail(ErrorCode::kInternal, "cannot resample: {}", error);
    }
    if (rest.empty() && made == 0) break;
    out.insert(out.end(), piece.begin(), piece.begin() + static_cast<ptrdiff_t>(made));
    rest = rest.subspan(used);
  }
  return out;
}

}  // namespace hearth
