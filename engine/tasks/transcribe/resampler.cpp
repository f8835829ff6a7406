#include "engine/tasks/transcribe/resampler.h"

#include <soxr.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "engine/tasks/transcribe/downmix.h"
#include "engine/tasks/transcribe/features.h"

namespace hearth {
namespace {

// Some programs leave floats at the scale of integers, of up to 32 bits.
constexpr float kLargestSample = 0x1p32f;

// Long enough to tell whether channels cancel, and short enough not to delay live audio.
constexpr uint32_t kBlocksPerSecond = 20;

// Appends the samples before the first invalid one, and then fails.
template <class Sample>
Status Decode(Bytes bytes, float full_scale, std::vector<float>& samples) {
  for (; !bytes.empty(); bytes = bytes.subspan(sizeof(Sample))) {
    Sample sample;
    std::memcpy(&sample, bytes.data(), sizeof sample);
    const float value = static_cast<float>(sample) / full_scale;
    if (!(std::abs(value) <= kLargestSample)) {
      return Fail(ErrorCode::kInvalidArgument,
                  "the audio has a sample of {}; floats should lie from -1 to 1", value);
    }
    samples.push_back(value);
  }
  return {};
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

// Blocks count from the start of the audio, so how it was cut into pieces changes nothing.
std::vector<float> Resampler::MixBlocks(bool last) {
  if (format_.channels == 1) return std::exchange(unmixed_, {});
  const size_t block = size_t{format_.rate / kBlocksPerSecond} * format_.channels;
  std::vector<float> mixed;
  std::span<const float> rest = unmixed_;
  while (rest.size() >= (last ? 1 : block)) {
    const size_t size = std::min(block, rest.size());
    Downmix(rest.first(size), format_.channels, mixed);
    rest = rest.subspan(size);
  }
  unmixed_.erase(unmixed_.begin(), unmixed_.end() - std::ssize(rest));
  return mixed;
}

Result<std::vector<float>> Resampler::Convert(Bytes frames, bool last) {
  damage_ = format_.floats ? Decode<float>(frames, 1, unmixed_)
                           : Decode<int16_t>(frames, 32768, unmixed_);
  last = last || !damage_;
  std::vector<float> mixed = MixBlocks(last);
  if (!filter_) return mixed;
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
