#include <sys/auxv.h>

#include "engine/kernels/instruction_sets.h"

namespace hearth {

std::vector<KernelSet> VectorKernelSets() {
  std::vector<KernelSet> sets;
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) {
    if ((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) sets.push_back(NeonI8mmKernels());
    sets.push_back(NeonDotKernels());
  }
  sets.push_back(NeonKernels());
  return sets;
}

}  // namespace hearth
