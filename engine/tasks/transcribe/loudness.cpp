#include "engine/tasks/transcribe/loudness.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/tasks/transcribe/features.h"

namespace hearth {
namespace {

constexpr int kStretchSamples = kSampleRate / 10;

// These are powers, and ratios of them: -80 dB of full scale, 3 dB, 6 dB, 15 dB and 27 dB.
constexpr float kSilence = 1e-8f;
constexpr float kRisingRatio = 2;
constexpr float kSteadyRatio = 4;
constexpr float kQuietRatio = 32;
constexpr float kFaintRatio = 512;

// In stretches. A cut leaves some of the pause on each side.
constexpr int kShortestSound = 3;
constexpr int kShortestPause = 7;
constexpr int kPauseAfterCut = 2;
constexpr int kEarliestCut = 20;
constexpr int kShortestQuietStart = 30;
constexpr int kLongestLeadIn = 5;

// Decoders and filters overshoot full scale a little, and a click, of up to 10 ms, by any amount.
constexpr float kHeadroom = 2;
constexpr int kClickSamples = kSampleRate / 100;

}  // namespace

// The smallest scale that holds the sound leaves its peaks above -42 dB, which the model hears
// well.
std::vector<float> AtUnitScale(std::span<const float> samples) {
  float scale = 1;
  for (const float next : {0x1p7f, 0x1p15f, 0x1p23f, 0x1p31f}) {
    const auto is_past = [&](float sample) { return std::abs(sample) > kHeadroom * scale; };
    if (std::ranges::count_if(samples, is_past) <= kClickSamples) break;
    scale = next;
  }
  std::vector<float> scaled(samples.size());
  std::ranges::transform(samples, scaled.begin(), [&](float sample) {
    return std::clamp(sample / scale, -kHeadroom, kHeadroom);
  });
  return scaled;
}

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

bool Loudness::IsFaintBeside(const Loudness& other) const {
  return loudest_ * kFaintRatio < other.loudest_;
}

bool Loudness::SoundsAfter(int sample) const {
  const auto first = std::min<ptrdiff_t>(sample / kStretchSamples + 1, std::ssize(powers_));
  return std::count_if(powers_.begin() + first, powers_.end(), [&](float power) {
           return power * kQuietRatio >= loudest_;
         }) >= kShortestSound;
}

int Loudness::QuietestSample(int first, int end) const {
  // Its neighbours count too, since a word has short gaps of its own.
  const auto around = [&](int index) {
    const int last = static_cast<int>(powers_.size()) - 1;
    return powers_[std::max(index - 1, 0)] + powers_[index] + powers_[std::min(index + 1, last)];
  };
  int quietest = first;
  for (int index = first; index < end; ++index) {
    if (around(index) <= around(quietest)) quietest = index;
  }
  return quietest * kStretchSamples + kStretchSamples / 2;
}

std::optional<int> Loudness::QuietStart() const {
  const auto is_loud = [&](float power) { return power * kQuietRatio >= loudest_; };
  std::vector<float> quiet(powers_.begin(), std::ranges::find_if(powers_, is_loud));
  int end = static_cast<int>(quiet.size());
  if (end < kShortestQuietStart) return std::nullopt;
  // Soft first words belong with the loud ones after them.
  std::ranges::nth_element(quiet, quiet.begin() + end / 2);
  const float usual = std::max(kSilence, quiet[end / 2] * kRisingRatio);
  while (powers_[end - 1] > usual) --end;
  return QuietestSample(end - kLongestLeadIn, end - 1);
}

int Loudness::LateGap() const {
  const int count = static_cast<int>(powers_.size());
  return QuietestSample(count * 2 / 3, count - kShortestSound);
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
