// The input and output transforms of Winograd's F(2x2, 3x3), as in Lavin and Gray's "Fast
// Algorithms for Convolutional Neural Networks". They only add, so they lose little precision.
#pragma once

#include "engine/kernels/common/lanes.h"

namespace hearth::kernels {

template <class Simd>
void ToWinograd(const std::array<const float*, kWinogradPoints>& pixels, int channels,
                float* points, size_t stride) {
  using Float = typename Simd::Float;
  const auto transform = [](Float& a, Float& b, Float& c, Float& d) HEARTH_INLINE_LAMBDA {
    const Float sum = b + c;
    a -= c;
    d = b - d;
    c -= b;
    b = sum;
  };
  Lanes<Simd>::ForEach(channels, [&](int at, int count) HEARTH_INLINE_LAMBDA {
    Float x[kWinogradPoints];
    HEARTH_UNROLL
    for (int i = 0; i < kWinogradPoints; ++i) x[i] = Lanes<Simd>::LoadFloats(pixels[i] + at, count);
    HEARTH_UNROLL
    for (int i = 0; i < 4; ++i) transform(x[i], x[i + 4], x[i + 8], x[i + 12]);
    HEARTH_UNROLL
    for (int i = 0; i < kWinogradPoints; i += 4) transform(x[i], x[i + 1], x[i + 2], x[i + 3]);
    HEARTH_UNROLL
    for (int i = 0; i < kWinogradPoints; ++i)
      Lanes<Simd>::StoreFloats(x[i], points + i * stride + at, count);
  });
}

template <class Simd>
void FromWinograd(const float* points, size_t stride, int channels, float* top, float* bottom) {
  using Float = typename Simd::Float;
  for (int at = 0; at < channels; at += Simd::kLanes) {
    Float rows[2][4];
    HEARTH_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto point = [&](int row) HEARTH_INLINE_LAMBDA {
        return Load<Float>(points + (4 * row + i) * stride + at);
      };
      rows[0][i] = point(0) + point(1) + point(2);
      rows[1][i] = point(1) - point(2) - point(3);
    }
    HEARTH_UNROLL
    for (int row = 0; row < 2; ++row) {
      float* out = (row == 0 ? top : bottom) + at;
      Store(rows[row][0] + rows[row][1] + rows[row][2], out);
      Store(rows[row][1] - rows[row][2] - rows[row][3], out + kTileChannels);
    }
  }
}

}  // namespace hearth::kernels
