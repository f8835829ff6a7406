#include <sys/auxv.h>

#include "engine/kernels/instruction_sets.h"

namespace hearth {

std::vector<KernelSet> VectorKernelSets() {
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return {};
  return {NeonKernels()};
}

}  // namespace hearth
