// The dot product of x86's VNNI, for 256 and 512 bits. `Simd::Dpbusd(sum, unsigned_bytes,
// signed_bytes)` is its one instruction.
#pragma once

#include "engine/kernels/common/vector.h"

namespace hearth::kernels {

// Each `Simd` needs a name of its own: GCC 12 merges kernels by name, even from anonymous
// namespaces.
template <class Simd>
struct Vnni {
  using Word = typename Simd::Word;

  template <int kBits>
  struct Dot {
    using Value = int8_t;
    using Sum = Word;
    // Eight or ten sums keep two units busy through the instruction's latency.
    static constexpr int kTileRows = Simd::kLanes == 16 ? 8 : 5;
    static constexpr int kRotatedTileRows = 6;
    static constexpr bool kSignedCodes = false;
    static constexpr bool kShortSums = false;

    HEARTH_INLINE static void Next(Word& sum, Word codes, Word values) {
      sum = Simd::Dpbusd(sum, codes, values);
    }
    HEARTH_INLINE static Word First(Word codes, Word values) {
      return Simd::Dpbusd(Word{}, codes, values);
    }
    HEARTH_INLINE static typename Simd::Int Widen(Word sum) { return As<typename Simd::Int>(sum); }
  };
};

}  // namespace hearth::kernels
