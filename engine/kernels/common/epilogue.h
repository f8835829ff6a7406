// What follows a convolution's sums, in one pass: scale, bias, addend, activation and rounding.
#pragma once

#include "engine/kernels/common/lanes.h"

namespace hearth::kernels {

template <class Simd>
class Finisher {
 public:
  static void Finish(const Epilogue& epilogue, const EpilogueTile& tile) {
    const auto alpha = Splat<Float>(epilogue.alpha), beta = Splat<Float>(epilogue.beta);
    const auto min = Splat<Float>(epilogue.min), max = Splat<Float>(epilogue.max);
    const auto apply = [&](auto curve) {
      const auto run = epilogue.gives_codes
                           ? (tile.addend != nullptr ? Run<true, true, decltype(curve)>
                                                     : Run<false, true, decltype(curve)>)
                           : (tile.addend != nullptr ? Run<true, false, decltype(curve)>
                                                     : Run<false, false, decltype(curve)>);
      run(epilogue, tile, curve);
    };
    switch (epilogue.curve) {
      case Curve::kNone: return apply([](Float x) { return x; });
      case Curve::kClip: return apply([=](Float x) { return Min(Max(x, min), max); });
      case Curve::kLeakyRelu: return apply([=](Float x) { return x < 0 ? x * alpha : x; });
      case Curve::kHardSigmoid: return apply([=](Float x) { return Ramp(x, alpha, beta); });
      case Curve::kHardSwish:
        return apply(
            [](Float x) { return x * Ramp(x, Splat<Float>(1.0f / 6), Splat<Float>(0.5f)); });
      case Curve::kSigmoid: return apply([](Float x) { return 1.0f / (1.0f + Exp<Simd>(-x)); });
      case Curve::kSilu: return apply([](Float x) { return x / (1.0f + Exp<Simd>(-x)); });
      case Curve::kRound:
        return apply([=, inverse = Splat<Float>(1 / epilogue.alpha)](Float x) {
          return (Min(max, Max(min, x * inverse)) + kRounder - kRounder) * alpha;
        });
    }
  }

 private:
  using Float = typename Simd::Float;
  using L = Lanes<Simd>;

  HEARTH_INLINE static Float Ramp(Float x, Float slope, Float middle) {
    return Min(Max(Simd::Fma(x, slope, middle), Float{}), Splat<Float>(1.0f));
  }

  // Stores of bytes may alias anything, so everything that the loops read is copied first.
  template <bool kAdds, bool kGivesCodes, class Function>
  static void Run(const Epilogue& given_epilogue, const EpilogueTile& given_tile,
                  const Function& given_curve) {
    const Epilogue epilogue = given_epilogue;
    const EpilogueTile tile = given_tile;
    const Function curve = given_curve;
    const typename L::Rounder rounder(epilogue.out);
    const float inverse = 1 / epilogue.out.scale;
    const auto addend = [&](size_t at, int count) HEARTH_INLINE_LAMBDA {
      if (!epilogue.adds_codes)
        return L::LoadFloats(static_cast<const float*>(tile.addend) + at, count);
      const auto codes = L::LoadCodes(static_cast<const uint8_t*>(tile.addend) + at, count);
      return L::ToFloat(codes - epilogue.addend.zero) * epilogue.addend.scale;
    };
    L::ForEach(tile.channels, [&](int channel, int count) HEARTH_INLINE_LAMBDA {
      const Float scale = tile.scales != nullptr ? L::LoadFloats(tile.scales + channel, count)
                                                 : Splat<Float>(tile.scale);
      const Float bias = tile.bias != nullptr ? L::LoadFloats(tile.bias + channel, count) : Float{};
      const Float gain = kGivesCodes && tile.gains != nullptr
                             ? L::LoadFloats(tile.gains + channel, count) * inverse
                             : Splat<Float>(inverse);
      size_t from = channel, at = channel;
      for (int left = tile.pixels; left > 0; --left, from += tile.sums_stride, at += tile.stride) {
        Float y = Simd::Fma(L::LoadFloats(tile.sums + from, count), scale, bias);
        if constexpr (kAdds) {
          const Float more = addend(at, count);
          y = epilogue.adds_last ? curve(y) + more : curve(y + more);
        } else {
          y = curve(y);
        }
        if constexpr (kGivesCodes) {
          rounder.StoreCodes(y * gain, static_cast<uint8_t*>(tile.out) + at, count);
        } else {
          L::StoreFloats(y, static_cast<float*>(tile.out) + at, count);
        }
      }
    });
  }
};

}  // namespace hearth::kernels
