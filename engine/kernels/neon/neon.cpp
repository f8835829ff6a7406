// What every AArch64 CPU has. Cortex-A53 and A72 have no more.
#include "engine/kernels/common/make_set.h"
#include "engine/kernels/instruction_sets.h"
#include "engine/kernels/neon/patch_math.h"
#include "engine/kernels/neon/simd.h"

namespace hearth {
namespace kernels {
namespace {

// The 16 products of two registers of bytes, or sums of such.
struct Products {
  HEARTH_INLINE static Products Of(Neon::Word codes, Neon::Word values) {
    const auto a = As<int8x16_t>(codes);
    const auto b = As<int8x16_t>(values);
    return {vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)};
  }
  HEARTH_INLINE int16x8_t AddPairs() const { return vpaddq_s16(low, high); }

  int16x8_t low, high;
};

template <int kBits>
struct WideningDot;

// Half a block's products fit 16 bits (16 * 15 * 127), so they are widened once a block.
template <>
struct WideningDot<4> {
  using Value = int8_t;
  using Word = Neon::Word;
  using Sum = Products;
  static constexpr int kTileRows = 3;
  static constexpr int kRotatedTileRows = 3;
  static constexpr bool kSignedCodes = true;
  static constexpr bool kShortSums = true;

  HEARTH_INLINE static Products First(Word codes, Word values) {
    return Products::Of(codes, values);
  }
  HEARTH_INLINE static void Next(Products& sum, Word codes, Word values) {
    const auto a = As<int8x16_t>(codes);
    const auto b = As<int8x16_t>(values);
    sum.low = vmlal_s8(sum.low, vget_low_s8(a), vget_low_s8(b));
    sum.high = vmlal_high_s8(sum.high, a, b);
  }
  HEARTH_INLINE static Neon::Int Widen(Products sum) { return vpaddlq_s16(sum.AddPairs()); }
};

// Only two products fit 16 bits (2 * 128 * 127).
template <>
struct WideningDot<8> {
  using Value = int8_t;
  using Word = Neon::Word;
  using Sum = Neon::Int;
  static constexpr int kTileRows = 2;
  static constexpr int kRotatedTileRows = 4;
  static constexpr bool kSignedCodes = true;
  static constexpr bool kShortSums = false;

  HEARTH_INLINE static Neon::Int First(Word codes, Word values) {
    return vpaddlq_s16(Products::Of(codes, values).AddPairs());
  }
  HEARTH_INLINE static void Next(Neon::Int& sum, Word codes, Word values) {
    sum = vpadalq_s16(sum, Products::Of(codes, values).AddPairs());
  }
  HEARTH_INLINE static Neon::Int Widen(Neon::Int sum) { return sum; }
};

}  // namespace
}  // namespace kernels

KernelSet NeonKernels() {
  return kernels::MakeSet<kernels::Neon, kernels::WideningDot>(
      "neon", kernels::MakeNetworkKernels<kernels::Neon, kernels::NeonFloatMath,
                                          kernels::NeonCodeMath, kernels::NeonDepthwiseCodeMath>());
}

}  // namespace hearth
