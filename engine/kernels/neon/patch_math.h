// NEON's arithmetic for convolutions (see common/patch_math.h). Its multiplications take one
// operand from any lane, so a load of a patch serves several steps.
#pragma once

#include "engine/kernels/common/lanes.h"
#include "engine/kernels/neon/simd.h"

namespace hearth::kernels {

struct NeonFloatMath {
  using Sum = Neon::Float;
  static constexpr int kSums = 20;
  static constexpr int kSteps = 4;
  static constexpr int kOffset = 0;

  HEARTH_INLINE static Sum LoadWeights(const std::byte* from) { return Load<Sum>(from); }
  template <int kCount>
  HEARTH_INLINE static Sum LoadInput(const std::byte* from) {
    if constexpr (kCount == kSteps) return Load<Sum>(from);
    return Splat<Sum>(Load<float>(from));
  }
  template <int kStep>
  HEARTH_INLINE static Sum Add(Sum sum, Sum weights, Sum x) {
    return vfmaq_laneq_f32(sum, weights, x, kStep);
  }
};

// Without dot products: both sides are widened to 16 bits, for smlal.
struct NeonCodeMath {
  using Sum = Neon::Word;
  static constexpr int kSums = 16;
  static constexpr int kSteps = 2;
  static constexpr int kOffset = 0;

  // [column of the step][output]
  HEARTH_INLINE static int16x8x2_t LoadWeights(const std::byte* from) {
    constexpr uint8x16_t kByColumn = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    const int8x16_t bytes = vqtbl1q_s8(Load<int8x16_t>(from), kByColumn);
    return {vmovl_s8(vget_low_s8(bytes)), vmovl_high_s8(bytes)};
  }
  template <int kCount>
  HEARTH_INLINE static int16x8_t LoadInput(const std::byte* from) {
    if constexpr (kCount == kSteps) return As<int16x8_t>(vmovl_u8(Load<uint8x8_t>(from)));
    return As<int16x8_t>(vmovl_u8(As<uint8x8_t>(vdup_n_u32(Load<uint32_t>(from)))));
  }
  template <int kStep>
  HEARTH_INLINE static Sum Add(Sum sum, const int16x8x2_t& weights, int16x8_t x) {
    auto total = As<int32x4_t>(sum);
    total = vmlal_laneq_s16(total, vget_low_s16(weights.val[0]), x, 4 * kStep);
    total = vmlal_high_laneq_s16(total, weights.val[0], x, 4 * kStep + 1);
    total = vmlal_laneq_s16(total, vget_low_s16(weights.val[1]), x, 4 * kStep + 2);
    return As<Sum>(vmlal_high_laneq_s16(total, weights.val[1], x, 4 * kStep + 3));
  }
};

struct NeonDepthwiseCodeMath {
  using Element = uint8_t;
  using Weight = int16_t;
  using Sum = Neon::Word;

  HEARTH_INLINE static int16x4_t LoadInput(const uint8_t* from, int count, int zero) {
    const auto codes = As<uint8x8_t>(vdup_n_u32(Lanes<Neon>::LoadFirst<uint32_t>(from, count)));
    return vget_low_s16(As<int16x8_t>(vsubl_u8(codes, vdup_n_u8(zero))));
  }
  HEARTH_INLINE static int16x4_t LoadWeights(const int16_t* from, int count) {
    return Lanes<Neon>::LoadFirst<int16x4_t>(from, count * 2);
  }
  HEARTH_INLINE static Sum Add(Sum sum, int16x4_t weights, int16x4_t x) {
    return As<Sum>(vmlal_s16(As<int32x4_t>(sum), weights, x));
  }
};

}  // namespace hearth::kernels
