// The VNNI kernels, with SIMDe in place of the one instruction that AVX2 lacks.
#include <simde/x86/avx512/dpbusd.h>

#include "engine/kernels/vnni/vnni.h"

namespace hearth {
namespace {

struct EmulatedEncoding {
  [[gnu::noinline]] static __m256i Dpbusd(__m256i sum, __m256i codes, __m256i values) {
    return simde_mm256_dpbusd_epi32(sum, codes, values);
  }
};

}  // namespace

KernelSet EmulatedVnniKernels() {
  return kernels::Vnni<EmulatedEncoding>::MakeSet("emulated-vnni");
}

}  // namespace hearth
