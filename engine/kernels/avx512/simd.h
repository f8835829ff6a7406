// AVX-512, where a panel is one register.
#pragma once

#include <immintrin.h>

#include "engine/kernels/common/vector.h"

namespace hearth::kernels {

// The conversions take a full mask because GCC 12 warns about its own unmasked intrinsics.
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

  HEARTH_INLINE static Byte Lookup(const uint8_t* table, Byte indices) {
    return As<Byte>(_mm512_shuffle_epi8(_mm512_maskz_broadcast_i32x4(kAll, Load<__m128i>(table)),
                                        As<__m512i>(indices)));
  }

  // Assembly, since GCC regroups the additions of intrinsics and spills registers.
  HEARTH_INLINE static Word AddPairProducts(Word sum, Word a, Word b) {
    Word products;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
    return sum;
  }

  HEARTH_INLINE static void StoreHalves(Float x, Half* to) {
    Store(_mm512_maskz_cvtps_ph(kAll, x, _MM_FROUND_TO_NEAREST_INT), to);
  }
};

}  // namespace hearth::kernels
