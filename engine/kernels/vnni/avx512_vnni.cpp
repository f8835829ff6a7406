#include "engine/kernels/vnni/vnni.h"

namespace hearth {
namespace {

struct EvexEncoding {
  HEARTH_INLINE static __m256i Dpbusd(__m256i sum, __m256i codes, __m256i values) {
    return _mm256_dpbusd_epi32(sum, codes, values);
  }
};

}  // namespace

KernelSet Avx512VnniKernels() { return kernels::Vnni<EvexEncoding>::MakeSet("avx512-vnni"); }

}  // namespace hearth
