// The multiply-adds are assembly because, given intrinsics, GCC regroups the additions and spills.
#include "engine/kernels/avx2/simd.h"
#include "engine/kernels/common/make_set.h"
#include "engine/kernels/instruction_sets.h"

namespace hearth {
namespace kernels {
namespace {

using Word = Avx2::Word;

template <int kBits>
struct Dot;

// Half a block's products fit 16 bits (16 * 15 * 127), so they are widened once a block.
template <>
struct Dot<4> {
  using Value = int8_t;
  static constexpr int kTileRows = 4;
  static constexpr bool kSignedCodes = false;

  HEARTH_INLINE static Word First(Word codes, Word values) {
    Word sum;
    asm volatile("vpmaddubsw %2, %1, %0" : "=x"(sum) : "x"(codes), "x"(values));
    return sum;
  }
  HEARTH_INLINE static void Next(Word& sum, Word codes, Word values) {
    Word products;
    asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
                 : "+x"(sum), "=&x"(products)
                 : "x"(codes), "x"(values));
  }
  HEARTH_INLINE static Avx2::Int Widen(Word sum) {
    return As<Avx2::Int>(_mm256_madd_epi16(As<__m256i>(sum), _mm256_set1_epi16(1)));
  }
};

// vpmaddubsw saturates on 8-bit codes, so both sides are widened to 16 bits beforehand.
template <>
struct Dot<8> {
  using Value = int16_t;
  static constexpr int kTileRows = 4;
  static constexpr bool kSignedCodes = false;

  HEARTH_INLINE static Word First(Word codes, Word values) {
    Word sum;
    asm volatile("vpmaddwd %2, %1, %0" : "=x"(sum) : "x"(codes), "x"(values));
    return sum;
  }
  HEARTH_INLINE static void Next(Word& sum, Word codes, Word values) {
    Word products;
    asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
                 : "+x"(sum), "=&x"(products)
                 : "x"(codes), "x"(values));
  }
  HEARTH_INLINE static Avx2::Int Widen(Word sum) { return As<Avx2::Int>(sum); }
};

}  // namespace
}  // namespace kernels

KernelSet Avx2Kernels() { return kernels::MakeSet<kernels::Avx2, kernels::Dot>("avx2"); }

}  // namespace hearth
