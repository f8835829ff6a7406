// Depthwise convolutions, in floats or in codes. A vector holds neighbouring channels, and each
// input that is loaded serves all the pixels whose kernels cover it.
#pragma once

#include "engine/kernels/common/epilogue.h"
#include "engine/kernels/common/patch_math.h"

namespace hearth::kernels {

template <class Simd, class Math>
class Depthwise {
 public:
  static void Convolve(const DepthwiseRow& row) {
    const auto has = [&](int taps, int stride) HEARTH_INLINE_LAMBDA {
      return row.taps == taps && row.stride == stride && row.dilation == 1;
    };
    const auto block = has(3, 1)   ? UnrolledBlock<3, 1>
                       : has(3, 2) ? UnrolledBlock<3, 2>
                       : has(5, 1) ? UnrolledBlock<5, 1>
                       : has(5, 2) ? UnrolledBlock<5, 2>
                       : has(7, 1) ? UnrolledBlock<7, 1>
                                   : AnyBlock;
    const bool finishes = kHasFloats && row.epilogue != nullptr;
    const bool in_registers = finishes && Finisher<Simd>::FitsRegisters(*row.epilogue, *row.output);
    for (int pixel = 0; pixel < row.pixels; pixel += kPixels) block(row, pixel, in_registers);
    if constexpr (kHasFloats) {
      if (finishes && !in_registers) Finisher<Simd>::Finish(*row.epilogue, *row.output);
    }
  }

 private:
  using Element = typename Math::Element;
  using Weight = typename Math::Weight;
  using Sum = typename Math::Sum;
  static constexpr int kPixels = kDepthwisePixels;
  static constexpr bool kHasFloats = std::is_same_v<Element, float>;

  // Calls `add_row(sums, input row, kernel row, channels)` for each vector and row of the kernel.
  template <class AddRow>
  HEARTH_INLINE static void SumRows(const DepthwiseRow& given, int pixel, bool finishes,
                                    const AddRow& add_row) {
    const DepthwiseRow row = given;
    Lanes<Simd>::ForEach(row.channels, [&](int channel, int count) HEARTH_INLINE_LAMBDA {
      Sum sums[kPixels][1] = {};
      const auto* x = static_cast<const Element*>(row.x) + channel;
      const auto* weights = static_cast<const Weight*>(row.weights) + channel;
      for (int64_t y = 0; y < row.rows; ++y)
        add_row(sums, x + y * row.row_stride, weights + y * row.taps * row.pixel_stride, count);
      if constexpr (kHasFloats) {
        if (finishes) {
          return Finisher<Simd>::FinishRegisters(sums, *row.epilogue, *row.output, pixel,
                                                 row.pixels - pixel, channel, count);
        }
      }
      HEARTH_UNROLL
      for (int p = 0; p < kPixels; ++p) {
        float* to = row.sums + (pixel + p) * kTileChannels + channel;
        if constexpr (kHasFloats) {
          Store(sums[p][0], to);
        } else {
          Store(Lanes<Simd>::ToFloat(As<typename Simd::Int>(sums[p][0])), to);
        }
      }
    });
  }

  template <int kTaps, int kStride>
  static void UnrolledBlock(const DepthwiseRow& row, int pixel, bool finishes) {
    const int64_t first = row.first_column + pixel * row.stride;
    constexpr int kColumns = (kPixels - 1) * kStride + kTaps;
    const auto before = [&](int64_t column) HEARTH_INLINE_LAMBDA {
      return (1u << Min<int64_t>(Max<int64_t>(column - first, 0), kColumns)) - 1;
    };
    const uint32_t inside = before(row.width) & ~before(0);
    const int64_t step = row.pixel_stride;
    const int zero = row.zero;
    SumRows(row, pixel, finishes,
            [=](Sum(*sums)[1], const Element* x, const Weight* kernel, int count)
                HEARTH_INLINE_LAMBDA {
                  decltype(Math::LoadWeights(kernel, count)) weights[kTaps];
                  HEARTH_UNROLL
                  for (int tap = 0; tap < kTaps; ++tap)
                    weights[tap] = Math::LoadWeights(kernel + tap * step, count);
                  int64_t at = first * step;
                  _Pragma("GCC unroll 32") for (int column = 0; column < kColumns; ++column) {
                    if (__builtin_expect(inside >> column & 1, 1) != 0) {
                      const auto input = Math::LoadInput(x + at, count, zero);
                      HEARTH_UNROLL
                      for (int p = 0; p < kPixels; ++p) {
                        const int tap = column - p * kStride;
                        if (tap >= 0 && tap < kTaps)
                          sums[p][0] = Math::Add(sums[p][0], weights[tap], input);
                      }
                    }
                    at += step;
                    // Otherwise GCC keeps each column's offset, on the stack.
                    asm("" : "+r"(at));
                  }
                });
  }

  static void AnyBlock(const DepthwiseRow& row, int pixel, bool finishes) {
    const int64_t first = row.first_column + pixel * row.stride;
    SumRows(
        row, pixel, finishes,
        [=](Sum(*sums)[1], const Element* x, const Weight* kernel, int count) HEARTH_INLINE_LAMBDA {
          for (int64_t tap = 0; tap < row.taps; ++tap) {
            const auto weights = Math::LoadWeights(kernel + tap * row.pixel_stride, count);
            HEARTH_UNROLL
            for (int p = 0; p < kPixels; ++p) {
              const int64_t column = first + p * row.stride + tap * row.dilation;
              if (column < 0 || column >= row.width) continue;
              sums[p][0] =
                  Math::Add(sums[p][0], weights,
                            Math::LoadInput(x + column * row.pixel_stride, count, row.zero));
            }
          }
        });
  }
};

}  // namespace hearth::kernels
