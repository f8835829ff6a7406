// The VNNI kernels at both widths, with SIMDe in place of the instructions that AVX2 lacks.
#include <simde/x86/avx512/dpbusd.h>

#include "engine/kernels/avx2/simd.h"
#include "engine/kernels/common/make_set.h"
#include "engine/kernels/common/vnni_dot.h"
#include "engine/kernels/instruction_sets.h"

namespace hearth::kernels {
namespace {

struct EmulatedNarrow : Avx2 {
  [[gnu::noinline]] static Word Dpbusd(Word sum, Word codes, Word values) {
    return As<Word>(
        simde_mm256_dpbusd_epi32(As<__m256i>(sum), As<__m256i>(codes), As<__m256i>(values)));
  }
};

struct EmulatedWide : Vectors<64, 32> {
  [[gnu::noinline]] static Float Fma(Float a, Float b, Float c) {
    for (int lane = 0; lane < kLanes; ++lane) c[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
    return c;
  }
  [[gnu::noinline]] static Float LoadHalves(const Half* from) {
    return As<Float>(std::array{Avx2::LoadHalves(from), Avx2::LoadHalves(from + Avx2::kLanes)});
  }
  [[gnu::noinline]] static Float LoadBytes(const int8_t* from) {
    return As<Float>(std::array{Avx2::LoadBytes(from), Avx2::LoadBytes(from + Avx2::kLanes)});
  }
  [[gnu::noinline]] static void StoreHalves(Float x, Half* to) {
    for (int lane = 0; lane < kLanes; ++lane) to[lane] = _cvtss_sh(x[lane], 0);
  }
  [[gnu::noinline]] static Word Dpbusd(Word sum, Word codes, Word values) {
    return As<Word>(simde_mm512_dpbusd_epi32(As<simde__m512i>(sum), As<simde__m512i>(codes),
                                             As<simde__m512i>(values)));
  }
};

}  // namespace

std::vector<KernelSet> EmulatedVnniSets() {
  KernelSet narrow = Avx2Kernels();
  narrow.name = "emulated-avx-vnni";
  narrow.product = SelectProduct<EmulatedNarrow, Vnni<EmulatedNarrow>::Dot>;
  narrow.networks.multiply_codes = PatchProduct<EmulatedNarrow, VnniMath<EmulatedNarrow>>::Multiply;
  NetworkKernels wide = narrow.networks;
  wide.multiply_codes = PatchProduct<EmulatedWide, VnniMath<EmulatedWide>>::Multiply;
  return {narrow, MakeSet<EmulatedWide, Vnni<EmulatedWide>::Dot>("emulated-avx512-vnni", wide)};
}

}  // namespace hearth::kernels
