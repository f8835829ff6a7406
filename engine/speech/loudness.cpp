#include "engine/speech/loudness.h"

#include <algorithm>
#include <numeric>

#include "engine/speech/features.h"

namespace hearth {
namespace {

constexpr int kStretchSamples = kSampleRate / 10;

// These are powers, and ratios of them: -80 dB of full scale, 6 dB and 15 dB.
constexpr float kSilence = 1e-8f;
constexpr float kSteadyRatio = 4;
constexpr float kQuietRatio = 32;

// In stretches. A cut leaves some of the pause on each side.
constexpr int kShortestSound = 3;
constexpr int kShortestPause = 7;
constexpr int kPauseAfterCut = 2;
constexpr int kEarliestCut = 20;
constexpr int kShortestQuietStart = 30;

}  // namespace

Loudness::Loudness(std::span<const float> samples) {
  for (; samples.size() >= kStretchSamples; samples = samples.subspan(kStretchSamples)) {
    const auto stretch = samples.first(kStretchSamples);
    const double mean = std::accumulate(stretch.begin(), stretch.end(), 0.0) / kStretchSamples;
    double squares = 0;
    for (const float sample : stretch) squares += (sample - mean) * (sample - mean);
    powers_.push_back(static_cast<float>(squares / kStretchSamples));
    loudest_ = std::max(loudest_, powers_.back());
  }
}

bool Loudness::silent() const { return loudest_ < kSilence; }

bool Loudness::steady() const {
  // A few may be quieter, where a recording fades in or out.
  const auto near_loudest = [&](float power) { return power * kSteadyRatio >= loudest_; };
  return std::ranges::count_if(powers_, near_loudest) * 10 >= std::ssize(powers_) * 9;
}

bool Loudness::SoundsAfter(int sample) const {
  const auto first = std::min<ptrdiff_t>(sample / kStretchSamples + 1, std::ssize(powers_));
  return std::count_if(powers_.begin() + first, powers_.end(), [&](float power) {
           return power * kQuietRatio >= loudest_;
         }) >= kShortestSound;
}

int Loudness::QuietStart() const {
  if (std::ssize(powers_) <= kShortestQuietStart) return 0;
  const float floor = std::ranges::min(std::span(powers_).first(kShortestQuietStart));
  const float most = std::max(kSilence, std::min(floor * kSteadyRatio, loudest_ / kQuietRatio));
  const auto quiet =
      std::ranges::find_if(powers_, [&](float power) { return power >= most; }) - powers_.begin();
  if (quiet < kShortestQuietStart) return 0;
  return static_cast<int>(quiet - kPauseAfterCut) * kStretchSamples;
}

std::optional<int> Loudness::LastPause() const {
  std::optional<int> cut;
  float loudest = 0;
  for (int index = 0, quiet = 0; index < std::ssize(powers_); ++index) {
    loudest = std::max(loudest, powers_[index]);
    quiet = loudest >= kSilence && powers_[index] * kQuietRatio < loudest ? quiet + 1 : 0;
    const int before = index + 1 - kPauseAfterCut;
    if (quiet >= kShortestPause && before >= kEarliestCut) cut = before * kStretchSamples;
  }
  return cut;
}

}  // namespace hearth
