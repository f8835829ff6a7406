#include "engine/tasks/transcribe/features.h"

#include <kiss_fftr.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

#include "engine/base/thread_pool.h"

namespace hearth {
namespace {

constexpr int kFftSize = 400;
constexpr int kFrequencies = kFftSize / 2 + 1;
constexpr int kTaskFrames = 128;

// As powers of ten: the least power, and how far below the loudest any may be.
constexpr float kFloor = -10;
constexpr float kRange = 8;

// Slaney's scale is linear up to a knee, and logarithmic above it.
constexpr double kKneeHertz = 1000;
constexpr double kKneeMels = 15;
double MelsPerLog() { return 27 / std::log(6.4); }

double HertzOf(double mels) {
  return mels < kKneeMels ? mels * kKneeHertz / kKneeMels
                          : kKneeHertz * std::exp((mels - kKneeMels) / MelsPerLog());
}

struct Filter {
  int first = 0;
  std::vector<float> weights;
};

// Triangles of equal area, up to the highest frequency.
std::vector<Filter> MelFilters(int count) {
  const double top = kKneeMels + std::log(kSampleRate / 2.0 / kKneeHertz) * MelsPerLog();
  const auto corner = [&](int index) { return HertzOf(top * index / (count + 1)); };
  std::vector<Filter> filters(count);
  for (int index = 0; index < count; ++index) {
    const double low = corner(index), peak = corner(index + 1), high = corner(index + 2);
    Filter& filter = filters[index];
    for (int bin = 0; bin < kFrequencies; ++bin) {
      const double hertz = static_cast<double>(bin) * kSampleRate / kFftSize;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      if (height <= 0) continue;
      if (filter.weights.empty()) filter.first = bin;
      filter.weights.push_back(static_cast<float>(height * 2 / (high - low)));
    }
  }
  return filters;
}

class Spectrum {
 public:
  Spectrum() {
    size_t bytes = 0;
    kiss_fftr_alloc(kFftSize, 0, nullptr, &bytes);
    storage_.resize(bytes);
    plan_ = kiss_fftr_alloc(kFftSize, 0, storage_.data(), &bytes);
    for (int at = 0; at < kFftSize; ++at) {
      hann_[at] = static_cast<float>(0.5 - 0.5 * std::cos(2 * std::numbers::pi * at / kFftSize));
    }
  }

  // A frame is centred on its sample. The audio window is mirrored at both ends.
  std::array<float, kFrequencies> PowerOf(std::span<const float> samples, int frame) const {
    std::array<float, kFftSize> tapered;
    for (int at = 0; at < kFftSize; ++at) {
      const int mirrored = std::abs(frame * kFrameSamples + at - kFftSize / 2);
      const size_t index = std::min(mirrored, 2 * (kWindowSamples - 1) - mirrored);
      tapered[at] = index < samples.size() ? samples[index] * hann_[at] : 0;
    }
    std::array<kiss_fft_cpx, kFrequencies> bins;
    kiss_fftr(plan_, tapered.data(), bins.data());
    std::array<float, kFrequencies> power;
    std::ranges::transform(bins, power.begin(),
                           [](const kiss_fft_cpx& bin) { return bin.r * bin.r + bin.i * bin.i; });
    return power;
  }

 private:
  std::vector<char> storage_;
  kiss_fftr_cfg plan_;  // In `storage_`, with scratch memory, so each thread has its own.
  std::array<float, kFftSize> hann_;
};

}  // namespace

Result<Tensor> LogMelFeatures(std::span<const float> samples, int mel_bins,
                              const OpContext& context, int frames) {
  HEARTH_ASSIGN(Tensor features,
                context.memory.Allocate(ElementType::kFloat32, {1, mel_bins, frames}));
  const std::span out(features.data<float>(), features.size());
  std::ranges::fill(out, kFloor);
  const std::vector<Filter> filters = MelFilters(mel_bins);
  const std::vector<Spectrum> spectra(context.threads->threads());
  const int sounding =
      std::min(frames, CeilDiv(static_cast<int>(samples.size()) + kFftSize / 2, kFrameSamples));
  context.threads->For(CeilDiv(sounding, kTaskFrames), [&](int task, int thread) {
    for (int frame = task * kTaskFrames; frame < std::min(sounding, (task + 1) * kTaskFrames);
         ++frame) {
      const auto power = spectra[thread].PowerOf(samples, frame);
      for (int mel = 0; mel < mel_bins; ++mel) {
        const auto& [first, weights] = filters[mel];
        const float sum =
            std::inner_product(weights.begin(), weights.end(), power.begin() + first, 0.0f);
        out[mel * frames + frame] = std::max(kFloor, std::log10(sum));
      }
    }
  });
  const float least = std::ranges::max(out) - kRange;
  for (float& value : out) value = (std::max(value, least) + 4) / 4;
  return features;
}

}  // namespace hearth
