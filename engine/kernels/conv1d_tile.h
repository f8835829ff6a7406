// A part of a convolution along one axis, with a stride of 1, of channels that each lie in a row.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace hearth {

// Tiles are fastest with a multiple of this many positions.
inline constexpr int kConv1dPositions = 48;

// out[output][p] = bias[output] + each addend[output][p]
//                  + the sum of weight[output][channel][tap] * f(x[channel][first + p + tap *
//                  dilation])
// where f(x) = LeakyRelu(x * scale), and x is 0 outside its length.
struct Conv1dTile {
  const float* panels;  // As in Weights, with a column for each channel and tap.
  int outputs;
  int channels;
  int taps;
  int dilation;
  const float* bias;  // May be null.

  const float* x;
  int64_t length;
  int64_t first;  // May be negative.
  int positions;
  float scale;
  float slope;

  std::span<const float* const> addends;  // Their rows are as far apart as those of `out`.
  float* out;
  size_t out_stride;
  float* scratch;  // For channels * Conv1dScratchRow() floats.
};

// An odd number of cache lines, so that the channels do not compete for a few sets of the cache.
[[gnu::always_inline]] constexpr int Conv1dScratchRow(int positions, int taps, int dilation) {
  return (((positions + 15) / 16 + ((taps - 1) * dilation + 15) / 16) | 1) * 16;
}

}  // namespace hearth
