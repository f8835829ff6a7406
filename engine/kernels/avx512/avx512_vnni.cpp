// AVX-512's kernels, with integer products on vpdpbusd and vpdpwssd: Cascade Lake, Ice Lake, Zen 4
// and later.
#include "engine/kernels/avx512/simd.h"
#include "engine/kernels/common/integer_attention.h"
#include "engine/kernels/common/networks.h"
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
  HEARTH_INLINE static Word AddPairProducts(Word sum, Word a, Word b) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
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
  set.attention[static_cast<int>(KvType::kQ16)] = kernels::IntegerAttention<Avx512Vnni>::Kernels();
  kernels::UseVnni<Avx512Vnni>(set.networks);
  return set;
}

}  // namespace hearth
