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
      case Curve::kHardSwish: return apply([](Float x) { return HardSwish(x); });
      case Curve::kSigmoid: return apply([](Float x) { return 1.0f / (1.0f + Exp<Simd>(-x)); });
      case Curve::kSilu: return apply([](Float x) { return x / (1.0f + Exp<Simd>(-x)); });
      case Curve::kRound:
        return apply([=, inverse = Splat<Float>(1 / epilogue.alpha)](Float x) {
          return (Min(max, Max(min, x * inverse)) + kRounder - kRounder) * alpha;
        });
    }
  }

  // Whether FinishRegisters applies. Its stores overlap with the next sums' arithmetic, whereas
  // Finish waits for the cache, which costs a convolution with few channels half of its time.
  HEARTH_INLINE static bool FitsRegisters(const Epilogue& epilogue, const EpilogueTile& tile) {
    return !epilogue.gives_codes && !epilogue.adds_codes && !epilogue.adds_last &&
           (epilogue.curve == Curve::kNone || epilogue.curve == Curve::kClip ||
            epilogue.curve == Curve::kHardSwish) &&
           (L::kHasMasks || tile.channels % kPanelRows == 0);
  }

  // As Finish, for the sums of `pixels` pixels from `pixel`, and of the channels from `channel`.
  // Only the last vector may be partial, with `last_count` lanes.
  template <int kPixels, int kVectors>
  HEARTH_INLINE static void FinishRegisters(typename Simd::Float (&sums)[kPixels][kVectors],
                                            const Epilogue& epilogue, const EpilogueTile& tile,
                                            int pixel, int pixels, int channel, int last_count) {
    const auto each = [&](const auto& body) HEARTH_INLINE_LAMBDA {
      HEARTH_UNROLL
      for (int p = 0; p < kPixels; ++p) {
        if (p >= pixels) break;
        HEARTH_UNROLL
        for (int v = 0; v < kVectors; ++v) body(sums[p][v], p, v);
      }
    };
    const auto load = [&](const float* from, int v) HEARTH_INLINE_LAMBDA {
      if constexpr (L::kHasMasks) {
        if (v == kVectors - 1) return Simd::LoadFloats(from + v * L::kLanes, last_count);
      }
      return Load<Float>(from + v * L::kLanes);
    };
    HEARTH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Float scale =
          tile.scales != nullptr ? load(tile.scales + channel, v) : Splat<Float>(tile.scale);
      const Float bias = tile.bias != nullptr ? load(tile.bias + channel, v) : Float{};
      HEARTH_UNROLL
      for (int p = 0; p < kPixels; ++p) sums[p][v] = Simd::Fma(sums[p][v], scale, bias);
    }
    const size_t stride = tile.stride, corner = pixel * stride + channel;
    const auto* addend = static_cast<const float*>(tile.addend);
    float* const out = static_cast<float*>(tile.out) + corner;
    const auto finish = [&](const auto& curve) HEARTH_INLINE_LAMBDA {
      each([&](Float y, int p, int v) HEARTH_INLINE_LAMBDA {
        if (addend != nullptr) y += load(addend + corner + p * stride, v);
        float* to = out + p * stride + v * L::kLanes;
        if constexpr (L::kHasMasks) {
          if (v == kVectors - 1) return Simd::StoreFloats(curve(y), to, last_count);
        }
        Store(curve(y), to);
      });
    };
    if (epilogue.curve == Curve::kHardSwish)
      return finish([](Float x) HEARTH_INLINE_LAMBDA { return HardSwish(x); });
    const bool clips = epilogue.curve == Curve::kClip;
    const auto min = Splat<Float>(clips ? epilogue.min : -__builtin_inff());
    const auto max = Splat<Float>(clips ? epilogue.max : __builtin_inff());
    finish([&](Float x) HEARTH_INLINE_LAMBDA { return Min(Max(x, min), max); });
  }

 private:
  using Float = typename Simd::Float;
  using L = Lanes<Simd>;

  HEARTH_INLINE static Float HardSwish(Float x) {
    return x * Ramp(x, Splat<Float>(1.0f / 6), Splat<Float>(0.5f));
  }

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
