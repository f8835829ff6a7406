// The dot products of x86 without VNNI, for AVX2 and AVX-512. They are assembly because, given
// intrinsics, GCC regroups the additions and spills registers.
#pragma once

#include "engine/kernels/common/vector.h"

namespace hearth::kernels {

template <class Simd>
struct Madd {
  using Word = typename Simd::Word;

  // Half a block's 4-bit products fit 16 bits (16 * 15 * 127), so they are widened once a block.
  // vpmaddubsw would saturate on 8-bit codes, so there both sides have 16 bits.
  template <int kBits>
  struct Dot {
    using Value = std::conditional_t<kBits == 4, int8_t, int16_t>;
    using Sum = Word;
    static constexpr int kTileRows = Simd::kLanes == 16 ? 8 : 4;
    static constexpr int kRotatedTileRows = 6;
    static constexpr bool kSignedCodes = false;
    static constexpr bool kShortSums = kBits == 4;

    HEARTH_INLINE static Word First(Word codes, Word values) {
      if constexpr (kBits == 8) return AddPairs(codes, values);
      Word sum;
      asm volatile("vpmaddubsw %2, %1, %0" : "=v"(sum) : "v"(codes), "v"(values));
      return sum;
    }
    HEARTH_INLINE static void Next(Word& sum, Word codes, Word values) {
      Word products;
      if constexpr (kBits == 4) {  // NOLINT(bugprone-branch-clone): the instructions differ.
        asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
                     : "+v"(sum), "=&v"(products)
                     : "v"(codes), "v"(values));
      } else {
        asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
                     : "+v"(sum), "=&v"(products)
                     : "v"(codes), "v"(values));
      }
    }
    HEARTH_INLINE static typename Simd::Int Widen(Word sum) {
      return As<typename Simd::Int>(kBits == 4 ? AddPairs(sum, Splat<Word>(0x00010001u)) : sum);
    }
  };

 private:
  HEARTH_INLINE static Word AddPairs(Word a, Word b) {
    Word sum;
    asm volatile("vpmaddwd %2, %1, %0" : "=v"(sum) : "v"(a), "v"(b));
    return sum;
  }
};

}  // namespace hearth::kernels
