// AVX2's float primitives, for the kernels in engine/kernels/common/.
#pragma once

#include <immintrin.h>

#include "engine/kernels/common/vector.h"

namespace hearth::kernels {

struct Avx2 : Vectors<32, 16> {
  HEARTH_INLINE static Float Fma(Float a, Float b, Float c) { return _mm256_fmadd_ps(a, b, c); }

  HEARTH_INLINE static Float LoadHalves(const Half* from) {
    return _mm256_cvtph_ps(Load<__m128i>(from));
  }

  HEARTH_INLINE static Float LoadBytes(const int8_t* from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
  }

  HEARTH_INLINE static Byte Lookup(const uint8_t* table, Byte indices) {
    return As<Byte>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(Load<__m128i>(table)),
                                        As<__m256i>(indices)));
  }

  HEARTH_INLINE static Int Widen(Codes codes) {
    return As<Int>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(As<int64_t>(codes))));
  }
  HEARTH_INLINE static Int Widen(Shorts shorts) {
    return As<Int>(_mm256_cvtepu16_epi32(As<__m128i>(shorts)));
  }
  HEARTH_INLINE static Codes Narrow(Int x) {
    const __m256i quads = _mm256_shuffle_epi8(As<__m256i>(x), _mm256_set1_epi32(0x0C080400));
    return As<Codes>(_mm_cvtsi128_si64(
        _mm_unpacklo_epi32(_mm256_castsi256_si128(quads), _mm256_extracti128_si256(quads, 1))));
  }

  // Assembly, since GCC regroups the additions of intrinsics and spills registers.
  HEARTH_INLINE static Word AddPairProducts(Word sum, Word a, Word b) {
    Word products;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(a), "x"(b));
    return sum;
  }

  HEARTH_INLINE static void StoreHalves(Float x, Half* to) {
    Store(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT), to);
  }
};

}  // namespace hearth::kernels
