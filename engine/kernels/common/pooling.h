// The maximum and the average of a rectangle of pixels, for each channel.
#pragma once

#include "engine/kernels/common/lanes.h"

namespace hearth::kernels {

template <class Simd, class Element>
void MaxOfWindow(const PoolWindow& window, void* out) {
  constexpr bool kFloats = std::is_same_v<Element, float>;
  using Vector = std::conditional_t<kFloats, typename Simd::Float, typename Simd::Byte>;
  constexpr int kBytes = sizeof(Element);
  const auto pool = [&](int channel, int count) HEARTH_INLINE_LAMBDA {
    Vector greatest{};
    if constexpr (kFloats) greatest -= __builtin_inff();
    for (int64_t row = 0; row < window.rows; ++row) {
      const auto* x = static_cast<const Element*>(window.x) + row * window.row_stride + channel;
      for (int64_t column = 0; column < window.columns; ++column) {
        greatest = Max(Lanes<Simd>::template LoadFirst<Vector>(x + column * window.column_stride,
                                                               count * kBytes),
                       greatest);
      }
    }
    Lanes<Simd>::StoreFirst(greatest, static_cast<Element*>(out) + channel, count * kBytes);
  };
  Lanes<Simd>::template ForEach<sizeof(Vector) / kBytes>(window.channels, pool);
}

// Writes whole vectors. Each row has a sum of its own, which keeps a large window precise.
template <class Simd, class Element>
void AverageOfWindow(const PoolWindow& window, float divisor, float* sums) {
  using L = Lanes<Simd>;
  L::ForEach(window.channels, [&](int channel, int count) HEARTH_INLINE_LAMBDA {
    typename Simd::Float total{};
    for (int64_t row = 0; row < window.rows; ++row) {
      const auto* x = static_cast<const Element*>(window.x) + row * window.row_stride + channel;
      typename Simd::Float sum{};
      for (int64_t column = 0; column < window.columns; ++column) {
        if constexpr (std::is_same_v<Element, float>) {
          sum += L::LoadFloats(x + column * window.column_stride, count);
        } else {
          sum += L::ToFloat(L::LoadCodes(x + column * window.column_stride, count) - window.zero);
        }
      }
      total += sum;
    }
    Store(total / divisor, sums + channel);
  });
}

}  // namespace hearth::kernels
