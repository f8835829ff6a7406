#include "engine/kernels/avx2/simd.h"
#include "engine/kernels/common/madd_dot.h"
#include "engine/kernels/common/make_set.h"
#include "engine/kernels/instruction_sets.h"

namespace hearth {

KernelSet Avx2Kernels() {
  return kernels::MakeSet<kernels::Avx2, kernels::Madd<kernels::Avx2>::Dot>("avx2");
}

}  // namespace hearth
