// The arithmetic of convolutions, for patch_product.h and depthwise.h. An instruction set may have
// its own, as neon/patch_math.h does.
//
//   struct Math {
//     using Sum;                        // A vector: Float, or Word for codes.
//     static constexpr int kSums;       // How many leave enough registers for the operands.
//     static constexpr int kSteps;      // How many steps of a patch one load serves.
//     static constexpr int kOffset;     // What LoadInput subtracts from each code.
//     static auto LoadWeights(const std::byte*);                    // A step of kLanes outputs.
//     template <int kCount> static auto LoadInput(const std::byte*);    // kSteps steps, or one.
//     template <int kStep> static Sum Add(Sum, weights, input);
//   };
//
//   struct DepthwiseMath {              // Each lane is a channel.
//     using Element, Weight, Sum;
//     static auto LoadInput(const Element*, int count, int zero);
//     static auto LoadWeights(const Weight*, int count);
//     static Sum Add(Sum, weights, input);
//   };
#pragma once

#include "engine/kernels/common/lanes.h"

namespace hearth::kernels {

template <class Simd>
struct FloatMath {
  using Sum = typename Simd::Float;
  static constexpr int kSums = Simd::kLanes == 4 ? 8 : Simd::kRegisters * 3 / 4;
  static constexpr int kSteps = 1;
  static constexpr int kOffset = 0;

  HEARTH_INLINE static Sum LoadWeights(const std::byte* from) { return Load<Sum>(from); }
  template <int kCount>
  HEARTH_INLINE static Sum LoadInput(const std::byte* from) {
    return Splat<Sum>(Load<float>(from));
  }
  template <int kStep>
  HEARTH_INLINE static Sum Add(Sum sum, Sum weights, Sum x) {
    return Simd::Fma(x, weights, sum);
  }
};

// With VNNI, one instruction takes a whole step.
template <class Simd>
struct VnniMath {
  using Sum = typename Simd::Word;
  static constexpr int kSums = Simd::kRegisters * 3 / 4;
  static constexpr int kSteps = 1;
  static constexpr int kOffset = 0;

  HEARTH_INLINE static Sum LoadWeights(const std::byte* from) { return Load<Sum>(from); }
  template <int kCount>
  HEARTH_INLINE static Sum LoadInput(const std::byte* from) {
    return Splat<Sum>(Load<uint32_t>(from));
  }
  template <int kStep>
  HEARTH_INLINE static Sum Add(Sum sum, Sum weights, Sum x) {
    return Simd::Dpbusd(sum, x, weights);
  }
};

// vpmaddubsw would saturate, so the even and the odd bytes of both sides are widened to 16 bits.
template <class Simd>
struct WideningMath {
  using Sum = typename Simd::Word;
  using Short = typename Simd::Short;
  static constexpr int kSums = Simd::kLanes == 4 ? 8 : Simd::kRegisters / 2;
  static constexpr int kSteps = 1;
  static constexpr int kOffset = 0;

  struct Halves {
    Short even, odd;
  };

  HEARTH_INLINE static Halves LoadWeights(const std::byte* from) {
    using Signed = typename Simd::SignedShort;
    const auto bytes = Load<Short>(from);
    return {As<Short>(As<Signed>(bytes << 8) >> 8), As<Short>(As<Signed>(bytes) >> 8)};
  }
  template <int kCount>
  HEARTH_INLINE static Halves LoadInput(const std::byte* from) {
    const auto bytes = As<Short>(Splat<Sum>(Load<uint32_t>(from)));
    return {bytes & 0xFF, bytes >> 8};
  }
  template <int kStep>
  HEARTH_INLINE static Sum Add(Sum sum, const Halves& weights, const Halves& x) {
    return AddPairs(AddPairs(sum, weights.even, x.even), weights.odd, x.odd);
  }

 private:
  HEARTH_INLINE static Sum AddPairs(Sum sum, Short a, Short b) {
    if constexpr (requires { Simd::AddPairProducts; }) {
      return Simd::AddPairProducts(sum, As<Sum>(a), As<Sum>(b));
    } else {
      // One product fits 16 bits (255 * -128).
      using Int = typename Simd::Int;
      const auto products = As<Sum>(a * b);
      return sum + As<Sum>((As<Int>(products << 16) >> 16) + (As<Int>(products) >> 16));
    }
  }
};

template <class Simd>
struct DepthwiseFloatMath {
  using Element = float;
  using Weight = float;
  using Sum = typename Simd::Float;

  HEARTH_INLINE static Sum LoadInput(const float* from, int count, int /*zero*/) {
    return Lanes<Simd>::LoadFloats(from, count);
  }
  HEARTH_INLINE static Sum LoadWeights(const float* from, int count) {
    return Lanes<Simd>::LoadFloats(from, count);
  }
  HEARTH_INLINE static Sum Add(Sum sum, Sum weights, Sum x) { return Simd::Fma(x, weights, sum); }
};

template <class Simd>
struct DepthwiseCodeMath {
  using Element = uint8_t;
  using Weight = int16_t;
  using Sum = typename Simd::Word;

  HEARTH_INLINE static Sum LoadInput(const uint8_t* from, int count, int zero) {
    return As<Sum>(Lanes<Simd>::LoadCodes(from, count) - zero);
  }
  HEARTH_INLINE static Sum LoadWeights(const int16_t* from, int count) {
    return As<Sum>(Lanes<Simd>::LoadShorts(from, count));
  }
  HEARTH_INLINE static Sum Add(Sum sum, Sum weights, Sum x) {
    if constexpr (requires { Simd::AddPairProducts; }) {
      return Simd::AddPairProducts(sum, weights, x);
    } else {
      return sum + x * As<Sum>(As<typename Simd::Int>(weights << 16) >> 16);
    }
  }
};

}  // namespace hearth::kernels
