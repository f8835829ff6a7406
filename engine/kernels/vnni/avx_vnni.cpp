#include "engine/kernels/vnni/vnni.h"

namespace hearth {
namespace {

struct VexEncoding {
  HEARTH_INLINE static __m256i Dpbusd(__m256i sum, __m256i codes, __m256i values) {
    return _mm256_dpbusd_avx_epi32(sum, codes, values);
  }
};

}  // namespace

KernelSet AvxVnniKernels() { return kernels::Vnni<VexEncoding>::MakeSet("avx-vnni"); }

}  // namespace hearth
