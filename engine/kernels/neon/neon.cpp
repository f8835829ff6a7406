// Armv8.2 with the dot-product extension: Cortex-A55, A75 and later.
#include <arm_neon.h>

#include "engine/kernels/common/make_set.h"
#include "engine/kernels/instruction_sets.h"

namespace hearth {
namespace kernels {
namespace {

struct Simd : Vectors<16, 32> {
  HEARTH_INLINE static Float Fma(Float a, Float b, Float c) { return vfmaq_f32(c, a, b); }

  HEARTH_INLINE static Float LoadHalves(const Half* from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
  }

  HEARTH_INLINE static Float LoadBytes(const int8_t* from) {
    const int8x8_t bytes = vreinterpret_s8_u32(vdup_n_u32(Load<uint32_t>(from)));
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(bytes))));
  }

  HEARTH_INLINE static void StoreHalves(Float x, Half* to) {
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(x)));
  }
};

template <int kBits>
struct Dot {
  using Value = int8_t;
  using Word = Simd::Word;
  static constexpr int kTileRows = 4;
  static constexpr bool kSignedCodes = true;

  HEARTH_INLINE static void Next(Word& sum, Word codes, Word values) {
    sum = As<Word>(vdotq_s32(As<int32x4_t>(sum), As<int8x16_t>(codes), As<int8x16_t>(values)));
  }
  HEARTH_INLINE static Word First(Word codes, Word values) {
    Word sum{};
    Next(sum, codes, values);
    return sum;
  }
  HEARTH_INLINE static Simd::Int Widen(Word sum) { return As<Simd::Int>(sum); }
};

}  // namespace
}  // namespace kernels

KernelSet NeonKernels() { return kernels::MakeSet<kernels::Simd, kernels::Dot>("neon-dot"); }

}  // namespace hearth
