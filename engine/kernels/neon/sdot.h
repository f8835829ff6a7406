// The dot product of Arm's sdot.
#pragma once

#include "engine/kernels/neon/simd.h"

namespace hearth::kernels {

template <int kBits>
struct Sdot {
  using Value = int8_t;
  using Word = Neon::Word;
  using Sum = Word;
  static constexpr int kTileRows = 4;
  static constexpr int kRotatedTileRows = 4;
  static constexpr bool kSignedCodes = true;
  static constexpr bool kShortSums = false;

  // sdot takes its four values from any lane, so one load serves four steps.
  struct Lane {
    int8x16_t values;
    int index;
  };
  HEARTH_INLINE static Lane Values(const int8_t* block, int step) {
    return {vld1q_s8(block + step / 4 * 16), step % 4};
  }

  HEARTH_INLINE static void Next(Word& sum, Word codes, Lane lane) {
    WithConstant<4>(
        lane.index + 1, [&](auto count) __attribute__((always_inline)) {
          sum = As<Word>(vdotq_laneq_s32(As<int32x4_t>(sum), As<int8x16_t>(codes), lane.values,
                                         count.value - 1));
        });
  }
  HEARTH_INLINE static Word First(Word codes, Lane values) {
    Word sum{};
    Next(sum, codes, values);
    return sum;
  }
  HEARTH_INLINE static Neon::Int Widen(Word sum) { return As<Neon::Int>(sum); }
};

// For convolutions (see common/patch_math.h). sdot takes signed bytes on both sides.
struct SdotMath {
  using Sum = Neon::Word;
  static constexpr int kSums = 20;
  static constexpr int kSteps = 4;
  static constexpr int kOffset = 128;

  HEARTH_INLINE static int8x16_t LoadWeights(const std::byte* from) {
    return Load<int8x16_t>(from);
  }
  template <int kCount>
  HEARTH_INLINE static int8x16_t LoadInput(const std::byte* from) {
    return As<int8x16_t>((kCount == kSteps ? Load<Sum>(from) : Splat<Sum>(Load<uint32_t>(from))) ^
                         0x80808080);
  }
  template <int kStep>
  HEARTH_INLINE static Sum Add(Sum sum, int8x16_t weights, int8x16_t x) {
    return As<Sum>(vdotq_laneq_s32(As<int32x4_t>(sum), weights, x, kStep));
  }
};

}  // namespace hearth::kernels
