// AVX-512 with VNNI: Cascade Lake, Ice Lake, Zen 4 and later. A panel is one register.
#include <immintrin.h>

#include "engine/kernels/common/make_set.h"
#include "engine/kernels/common/vnni_dot.h"
#include "engine/kernels/instruction_sets.h"

namespace hearth {
namespace kernels {
namespace {

// The conversions take a full mask because GCC 12 warns of its own unmasked ones.
struct Avx512 : Vectors<64, 32> {
  static constexpr __mmask16 kAll = 0xFFFF;

  HEARTH_INLINE static Float Fma(Float a, Float b, Float c) { return _mm512_fmadd_ps(a, b, c); }

  HEARTH_INLINE static Float LoadHalves(const Half* from) {
    return _mm512_maskz_cvtph_ps(kAll, Load<__m256i>(from));
  }

  HEARTH_INLINE static Float LoadBytes(const int8_t* from) {
    return __builtin_convertvector(As<Int>(_mm512_maskz_cvtepi8_epi32(kAll, Load<__m128i>(from))),
                                   Float);
  }

  HEARTH_INLINE static void StoreHalves(Float x, Half* to) {
    Store(_mm512_maskz_cvtps_ph(kAll, x, _MM_FROUND_TO_NEAREST_INT), to);
  }

  // Assembly, since GCC 12 copies the sum around the intrinsic.
  HEARTH_INLINE static Word Dpbusd(Word sum, Word codes, Word values) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(values));
    return sum;
  }
};

}  // namespace
}  // namespace kernels

KernelSet Avx512VnniKernels() {
  return kernels::MakeSet<kernels::Avx512, kernels::Vnni<kernels::Avx512>::Dot>("avx512-vnni");
}

}  // namespace hearth
