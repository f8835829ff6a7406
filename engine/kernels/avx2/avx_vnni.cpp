// AVX2's kernels, with integer products on vpdpbusd and vpdpwssd.
#include "engine/kernels/avx2/simd.h"
#include "engine/kernels/common/integer_attention.h"
#include "engine/kernels/common/networks.h"
#include "engine/kernels/common/product.h"
#include "engine/kernels/common/vnni_dot.h"
#include "engine/kernels/instruction_sets.h"

namespace hearth {
namespace kernels {
namespace {

struct AvxVnni : Avx2 {
  // Assembly, since GCC 12 copies the sum around the intrinsic.
  HEARTH_INLINE static Word Dpbusd(Word sum, Word codes, Word values) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(codes), "x"(values));
    return sum;
  }
  HEARTH_INLINE static Word AddPairProducts(Word sum, Word a, Word b) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
  }
};

}  // namespace
}  // namespace kernels

KernelSet AvxVnniKernels() {
  using kernels::AvxVnni;
  KernelSet set = Avx2Kernels();
  set.name = "avx-vnni";
  set.product = kernels::SelectProduct<AvxVnni, kernels::Vnni<AvxVnni>::Dot>;
  set.attention[static_cast<int>(KvType::kQ16)] = kernels::IntegerAttention<AvxVnni>::Kernels();
  kernels::UseVnni<AvxVnni>(set.networks);
  return set;
}

}  // namespace hearth
