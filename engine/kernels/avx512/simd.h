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

  // Without VBMI only 16-bit lanes can be permuted, so it fetches pairs of entries, for the even
  // and for the odd bytes, and then picks from each pair.
  HEARTH_INLINE static Byte LookupAny(const uint8_t* table, Byte codes) {
    const auto pairs = [&](Short indices, int first) __attribute__((always_inline)) {
      return As<Short>(_mm512_permutex2var_epi16(Load<__m512i>(table + first),
                                                 As<__m512i>(indices >> 1),
                                                 Load<__m512i>(table + first + 64)));
    };
    const auto entries = [&](Short indices) __attribute__((always_inline)) {
      const Short pair = (indices & 0x80) != 0 ? pairs(indices, 128) : pairs(indices, 0);
      return pair >> (indices << 3 & 8);
    };
    return As<Byte>((entries(As<Short>(codes)) & 0xFF) | entries(As<Short>(codes) >> 8) << 8);
  }

  HEARTH_INLINE static Int Widen(Codes codes) {
    return As<Int>(_mm512_maskz_cvtepu8_epi32(kAll, As<__m128i>(codes)));
  }
  HEARTH_INLINE static Int Widen(Shorts shorts) {
    return As<Int>(_mm512_maskz_cvtepu16_epi32(kAll, As<__m256i>(shorts)));
  }
  HEARTH_INLINE static Codes Narrow(Int x) {
    return As<Codes>(_mm512_maskz_cvtepi32_epi8(kAll, As<__m512i>(x)));
  }

  // `count` is from 1 to 16.
  HEARTH_INLINE static Float LoadFloats(const float* from, int count) {
    return _mm512_maskz_loadu_ps((1u << count) - 1, from);
  }
  HEARTH_INLINE static void StoreFloats(Float x, float* to, int count) {
    _mm512_mask_storeu_ps(to, (1u << count) - 1, x);
  }

  // `bytes` is less than 64.
  HEARTH_INLINE static Byte LoadMasked(const void* from, int bytes) {
    return As<Byte>(_mm512_maskz_loadu_epi8((uint64_t{1} << bytes) - 1, from));
  }
  template <class Vector>
  HEARTH_INLINE static void StoreMasked(Vector x, void* to, int bytes) {
    if constexpr (sizeof x == sizeof(__m128i)) {
      _mm_mask_storeu_epi8(to, (1u << bytes) - 1, As<__m128i>(x));
    } else {
      _mm512_mask_storeu_epi8(to, (uint64_t{1} << bytes) - 1, As<__m512i>(x));
    }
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
