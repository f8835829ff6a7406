#include "engine/tasks/see/resize.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

namespace hearth {
namespace {

constexpr int kColours = 3;

// Weights are fixed-point numbers. With a byte's 8 bits, this leaves 2 for a filter's overshoot.
constexpr int kWeightBits = 22;
constexpr int32_t kHalf = 1 << (kWeightBits - 1);

double Sinc(double x) {
  return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
}

int RadiusOf(Resampling resampling) {
  return resampling == Resampling::kBilinear ? 1 : resampling == Resampling::kBicubic ? 2 : 3;
}

double FilterAt(Resampling resampling, double distance) {
  const double x = std::abs(distance);
  if (x >= RadiusOf(resampling)) return 0;
  if (resampling == Resampling::kBilinear) return 1 - x;
  if (resampling == Resampling::kLanczos) return Sinc(x) * Sinc(x / 3);
  // Keys' cubic, with a = -0.5.
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4);
}

// The input pixels along one axis that make up an output pixel.
struct Taps {
  int first;
  std::vector<int32_t> weights;
};

std::vector<Taps> TapsFor(int from, int to, Resampling resampling) {
  const double step = static_cast<double>(from) / to;
  // To shrink without aliasing, the filter widens.
  const double width = std::max(step, 1.0), reach = RadiusOf(resampling) * width;
  std::vector<Taps> all;
  all.reserve(to);
  std::vector<double> exact;
  for (int at = 0; at < to; ++at) {
    const double centre = (at + 0.5) * step;
    const auto edge = [&](double place) {
      return std::clamp(static_cast<int>(std::lround(place)), 0, from);
    };
    Taps& taps = all.emplace_back(Taps{edge(centre - reach)});
    exact.clear();
    for (int tap = taps.first; tap < edge(centre + reach); ++tap)
      exact.push_back(FilterAt(resampling, (tap - centre + 0.5) / width));
    const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
    for (const double weight : exact)
      taps.weights.push_back(
          static_cast<int32_t>(std::lround(weight / total * (1 << kWeightBits))));
  }
  return all;
}

uint8_t ToByte(int32_t sum) { return static_cast<uint8_t>(std::clamp(sum >> kWeightBits, 0, 255)); }

void ResizeRows(const Tensor& from, const Tensor& to, std::span<const Taps> columns) {
  uint8_t* out = to.data<uint8_t>();
  for (int64_t row = 0; row < from.dim(0); ++row) {
    for (const Taps& taps : columns) {
      const uint8_t* in = from.data<uint8_t>() + (row * from.dim(1) + taps.first) * kColours;
      int32_t sums[kColours] = {kHalf, kHalf, kHalf};
      for (const int32_t weight : taps.weights) {
        for (int32_t& sum : sums) sum += weight * *in++;
      }
      for (const int32_t sum : sums) *out++ = ToByte(sum);
    }
  }
}

void ResizeColumns(const Tensor& from, const Tensor& to, std::span<const Taps> rows) {
  std::vector<int32_t> sums(from.dim(1) * kColours);
  uint8_t* out = to.data<uint8_t>();
  for (const Taps& taps : rows) {
    std::ranges::fill(sums, kHalf);
    const uint8_t* in = from.data<uint8_t>() + taps.first * sums.size();
    for (const int32_t weight : taps.weights) {
      for (int32_t& sum : sums) sum += weight * *in++;
    }
    out = std::ranges::transform(sums, out, ToByte).out;
  }
}

}  // namespace

Result<Tensor> Resize(const Tensor& pixels, PictureSize size, Resampling resampling,
                      const TensorMemory& memory) {
  const PictureSize from = SizeOf(pixels);
  if (from == size) return pixels;
  if (from.width != size.width && from.height != size.height) {
    // Each pass rounds, so their order counts. Pillow takes the one that saves work.
    const bool height_first =
        from.height - size.height > std::max(0, 2 * (from.width - size.width));
    const PictureSize between =
        height_first ? PictureSize{from.width, size.height} : PictureSize{size.width, from.height};
    HEARTH_ASSIGN(const Tensor half_done, Resize(pixels, between, resampling, memory));
    return Resize(half_done, size, resampling, memory);
  }
  HEARTH_ASSIGN(Tensor resized,
                memory.Allocate(ElementType::kUint8, {size.height, size.width, kColours}));
  if (from.width != size.width) {
    ResizeRows(pixels, resized, TapsFor(from.width, size.width, resampling));
  } else {
    ResizeColumns(pixels, resized, TapsFor(from.height, size.height, resampling));
  }
  return resized;
}

}  // namespace hearth
