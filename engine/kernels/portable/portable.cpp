// No intrinsics: the compiler maps 128-bit vectors to whatever the baseline CPU has.
#include "engine/kernels/common/make_set.h"
#include "engine/kernels/instruction_sets.h"

namespace hearth {
namespace kernels {
namespace {

struct Simd : Vectors<16, 16> {
  HEARTH_INLINE static Float Fma(Float a, Float b, Float c) { return a * b + c; }

  HEARTH_INLINE static Float LoadHalves(const Half* from) {
    using Halves = Half __attribute__((vector_size(8)));
    const Word bits = __builtin_convertvector(Load<Halves>(from), Word);
    const Word rest = bits & 0x7FFF;
    const auto subnormal = As<Word>(__builtin_convertvector(As<Int>(rest), Float) * 0x1p-24f);
    const Word normal = (rest << 13) + (112u << 23);
    const Word magnitude = rest < 0x400 ? subnormal : rest < 0x7C00 ? normal : normal | 0x7F800000;
    return As<Float>(magnitude | (bits & 0x8000) << 16);
  }

  HEARTH_INLINE static Float LoadBytes(const int8_t* from) {
    return __builtin_convertvector(Int{from[0], from[1], from[2], from[3]}, Float);
  }

  HEARTH_INLINE static void StoreHalves(Float x, Half* to) {
    for (int lane = 0; lane < kLanes; ++lane) to[lane] = FloatToHalf(x[lane]);
  }
};

// One product fits 16 bits (255 * 127), and at 4 bits so does half a block's sum.
template <int kBits>
struct Dot {
  using Value = int16_t;
  using Word = Simd::Word;
  using Sum = Word;
  using Short = Simd::Short;
  static constexpr int kTileRows = 2;
  static constexpr int kRotatedTileRows = 2;
  static constexpr bool kSignedCodes = false;
  static constexpr bool kShortSums = kBits == 4;

  HEARTH_INLINE static Simd::Int AddHalves(Word pairs) {
    return (As<Simd::Int>(pairs << 16) >> 16) + (As<Simd::Int>(pairs) >> 16);
  }
  HEARTH_INLINE static Word First(Word codes, Word values) {
    const auto products = As<Word>(As<Short>(codes) * As<Short>(values));
    return kBits == 4 ? products : As<Word>(AddHalves(products));
  }
  HEARTH_INLINE static void Next(Word& sum, Word codes, Word values) {
    const Word more = First(codes, values);
    sum = kBits == 4 ? As<Word>(As<Short>(sum) + As<Short>(more)) : sum + more;
  }
  HEARTH_INLINE static Simd::Int Widen(Word sum) {
    return kBits == 4 ? AddHalves(sum) : As<Simd::Int>(sum);
  }
};

}  // namespace
}  // namespace kernels

KernelSet PortableKernels() { return kernels::MakeSet<kernels::Simd, kernels::Dot>("portable"); }

}  // namespace hearth
