// Convolutions along one axis. A vector holds neighbouring positions, so neither the input nor the
// output is transposed, and few outputs fill the registers as well as many do. An output sums its
// columns in order, so tiling cannot change a bit.
#pragma once

#include "engine/kernels/common/vector.h"
#include "engine/kernels/kernel_set.h"

namespace hearth::kernels {

template <class Simd>
class Conv1d {
 public:
  static void Run(const Conv1dTile& tile) {
    const int row = Conv1dScratchRow(tile.positions, tile.taps, tile.dilation);
    for (int channel = 0; channel < tile.channels; ++channel) Stage(tile, channel, row);
    for (int output = 0; output < tile.outputs; output += kOutputs) {
      for (int at = 0; at < tile.positions; at += kVectors * kLanes) {
        WithConstant<kVectors>(Min(kVectors, (tile.positions - at + kLanes - 1) / kLanes),
                               [&](auto width) { Sum<width>(tile, row, output, at); });
      }
    }
  }

 private:
  using Float = typename Simd::Float;

  static constexpr int kLanes = Simd::kLanes;
  // As many sums as leave registers for a column's inputs and a weight.
  static constexpr int kVectors = 3;
  static constexpr int kOutputs = Simd::kRegisters / 4;
  // A tile's rows are too many and too short for the processor's own prefetching.
  static constexpr int kChannelsAhead = 4;
  static_assert(kPanelRows % kOutputs == 0 && kConv1dPositions % (kVectors * kLanes) == 0);

  // Copies what the tile reads of a channel to the scratch memory, padded and activated.
  static void Stage(const Conv1dTile& tile, int channel, int row) {
    const auto within_row = [&](int64_t at) __attribute__((always_inline)) {
      return static_cast<int>(Min<int64_t>(Max<int64_t>(at, 0), row));
    };
    const int begin = within_row(-tile.first), end = within_row(tile.length - tile.first);
    float* staged = tile.scratch + static_cast<size_t>(channel) * row;
    const float* x = tile.x + channel * tile.length;
    const float scale = tile.scale, slope = tile.slope;
    if (begin > 0 || end < row) std::memset(staged, 0, row * sizeof(float));
    const int64_t ahead =
        channel + kChannelsAhead < tile.channels ? kChannelsAhead * tile.length : 0;
    for (int at = begin; at < end; at += kLanes) {
      __builtin_prefetch(x + (tile.first + at + ahead));
      const Float scaled = LoadSome<Float>(x + (tile.first + at), end - at) * scale;
      StoreSome(scaled > 0 ? scaled : scaled * slope, staged + at, end - at);
    }
  }

  // Asks for what Sum will add and write.
  template <int kWidth>
  HEARTH_INLINE static void Prefetch(const Conv1dTile& tile, int output, int at) {
    for (int row = output; row < Min(output + kOutputs, tile.outputs); ++row) {
      for (int lane = 0; lane < kWidth * kLanes; lane += kCacheLineBytes / sizeof(float)) {
        const size_t place = row * tile.out_stride + at + lane;
        __builtin_prefetch(tile.out + place, 1, 2);
        for (const float* addend : tile.addends) __builtin_prefetch(addend + place, 0, 2);
      }
    }
  }

  template <int kWidth>
  [[gnu::noinline]] static void Sum(const Conv1dTile& tile, int row, int output, int at) {
    const int outputs = Min(kOutputs, tile.outputs - output);
    const size_t corner = output * tile.out_stride + at;
    Prefetch<kWidth>(tile, output, at);
    const size_t panel_floats = size_t{kPanelRows} * tile.channels * tile.taps;
    const float* weights = tile.panels + output / kPanelRows * panel_floats + output % kPanelRows;
    const ptrdiff_t dilation = tile.dilation, to_next_channel = row - tile.taps * dilation;
    const int taps = tile.taps;
    const float* in = tile.scratch + at;
    Float sums[kOutputs][kWidth] = {};
    int taps_left = taps;
    for (const float* end = weights + panel_floats; weights != end; weights += kPanelRows) {
      Float x[kWidth];
      HEARTH_UNROLL
      for (int v = 0; v < kWidth; ++v) x[v] = Load<Float>(in + v * kLanes);
      HEARTH_UNROLL
      for (int o = 0; o < kOutputs; ++o) {
        const auto weight = Splat<Float>(weights[o]);
        HEARTH_UNROLL
        for (int v = 0; v < kWidth; ++v) sums[o][v] = Simd::Fma(x[v], weight, sums[o][v]);
      }
      __builtin_prefetch(weights + panel_floats, 0, 2);
      const bool is_last_tap = --taps_left == 0;
      in += dilation + (is_last_tap ? to_next_channel : 0);
      taps_left = is_last_tap ? taps : taps_left;
    }
    Float totals[kOutputs][kWidth];
    HEARTH_UNROLL
    for (int o = 0; o < kOutputs; ++o) {
      HEARTH_UNROLL
      for (int v = 0; v < kWidth; ++v) totals[o][v] = sums[o][v];
    }
    for (int o = 0; o < outputs; ++o) {
      const float bias = tile.bias != nullptr ? tile.bias[output + o] : 0;
      HEARTH_UNROLL
      for (int v = 0; v < kWidth; ++v) {
        const size_t place = corner + o * tile.out_stride + v * kLanes;
        const int count = tile.positions - at - v * kLanes;
        Float y = totals[o][v] + bias;
        for (const float* addend : tile.addends) y += LoadSome<Float>(addend + place, count);
        StoreSome(y, tile.out + place, count);
      }
    }
  }
};

}  // namespace hearth::kernels
