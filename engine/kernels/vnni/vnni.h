// AVX2's kernels, with products on vpdpbusd. CPUs have that instruction in one of two encodings.
#pragma once

#include <string_view>

#include "engine/kernels/avx2/simd.h"
#include "engine/kernels/common/product.h"
#include "engine/kernels/instruction_sets.h"

namespace hearth::kernels {

// `Encoding::Dpbusd(sum, unsigned_bytes, signed_bytes)` takes and returns __m256i. Each encoding
// needs a name of its own: GCC 12 merges these kernels by name, even from anonymous namespaces.
template <class Encoding>
struct Vnni {
  using Word = Avx2::Word;

  template <int kBits>
  struct Dot {
    using Value = int8_t;
    // Ten sums keep two units busy through the instruction's five cycles.
    static constexpr int kTileRows = 5;
    static constexpr bool kSignedCodes = false;

    HEARTH_INLINE static void Next(Word& sum, Word codes, Word values) {
      sum = As<Word>(Encoding::Dpbusd(As<__m256i>(sum), As<__m256i>(codes), As<__m256i>(values)));
    }
    HEARTH_INLINE static Word First(Word codes, Word values) {
      Word sum{};
      Next(sum, codes, values);
      return sum;
    }
    HEARTH_INLINE static Avx2::Int Widen(Word sum) { return As<Avx2::Int>(sum); }
  };

  static KernelSet MakeSet(std::string_view name) {
    KernelSet set = Avx2Kernels();
    set.name = name;
    set.product = SelectProduct<Avx2, Dot>;
    return set;
  }
};

}  // namespace hearth::kernels
