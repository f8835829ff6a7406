#include "engine/tasks/transcribe/downmix.h"

#include <cstddef>

namespace hearth {
namespace {

// The powers of unrelated sounds add up, and those of one sound more than add up. A sum with less
// than this share of the channels' total power has cancelled almost completely. A larger remainder
// may be a voice amid noise that cancels, and a voice that cancels only in part is just quieter.
constexpr double kLeastKeptPower = 0.1;

// A signal's power, ignoring any constant offset.
class Power {
 public:
  void Add(double sample) {
    sum_ += sample;
    squares_ += sample * sample;
    ++count_;
  }

  double total() const { return squares_ - sum_ * sum_ / count_; }

 private:
  double sum_ = 0, squares_ = 0, count_ = 0;
};

// Whether `channel` cancels `sum` divided by `divisor`.
bool Cancels(std::span<const float> sum, float divisor, const float* channel, size_t stride) {
  Power first, second, both;
  for (size_t frame = 0; frame < sum.size(); ++frame) {
    const double sample = channel[frame * stride];
    const double earlier = sum[frame] / divisor;
    first.Add(earlier);
    second.Add(sample);
    both.Add(earlier + sample);
  }
  return both.total() < kLeastKeptPower * (first.total() + second.total());
}

}  // namespace

void Downmix(std::span<const float> frames, size_t channels, std::vector<float>& mono) {
  const size_t count = frames.size() / channels;
  if (count == 0) return;
  mono.resize(mono.size() + count);
  const std::span<float> sum = std::span(mono).last(count);
  float kept = 0;
  for (size_t channel = 0; channel < channels; ++channel) {
    // The mean too: the opposite of several equal channels takes only a part of their sum.
    const auto cancels = [&](float divisor) {
      return Cancels(sum, divisor, &frames[channel], channels);
    };
    if (kept > 0 && (cancels(1) || (kept > 1 && cancels(kept)))) continue;
    for (size_t frame = 0; frame < count; ++frame) sum[frame] += frames[frame * channels + channel];
    ++kept;
  }
  for (float& sample : sum) sample /= kept;
}

}  // namespace hearth
