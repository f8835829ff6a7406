// Skylake's server and workstation cores.
#include "engine/kernels/avx512/simd.h"
#include "engine/kernels/common/madd_dot.h"
#include "engine/kernels/common/make_set.h"
#include "engine/kernels/instruction_sets.h"

namespace hearth {

KernelSet Avx512Kernels() {
  return kernels::MakeSet<kernels::Avx512, kernels::Madd<kernels::Avx512>::Dot>("avx512");
}

}  // namespace hearth
