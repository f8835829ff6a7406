// AVX-512's kernels, with products on vpdpbusd: Cascade Lake, Ice Lake, Zen 4 and later.
#include "engine/kernels/avx512/simd.h"
#include "engine/kernels/common/product.h"
#include "engine/kernels/common/vnni_dot.h"
#include "engine/kernels/instruction_sets.h"

namespace hearth {
namespace kernels {
namespace {

struct Avx512Vnni : Avx512 {
  // Assembly, since GCC 12 copies the sum around the intrinsic.
  HEARTH_INLINE static Word Dpbusd(Word sum, Word codes, Word values) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(values));
    return sum;
  }
};

}  // namespace
}  // namespace kernels

KernelSet Avx512VnniKernels() {
  using kernels::Avx512Vnni;
  KernelSet set = Avx512Kernels();
  set.name = "avx512-vnni";
  set.product = kernels::SelectProduct<Avx512Vnni, kernels::Vnni<Avx512Vnni>::Dot>;
  return set;
}

}  // namespace hearth
