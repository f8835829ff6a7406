// Each set is compiled with its own flags, so call one only after checking the CPU.
#pragma once

#include <vector>

#include "engine/kernels/kernel_set.h"

namespace hearth {

KernelSet PortableKernels();
KernelSet Avx2Kernels();
KernelSet AvxVnniKernels();
KernelSet Avx512Kernels();
KernelSet Avx512VnniKernels();
KernelSet NeonKernels();
KernelSet NeonDotKernels();
KernelSet NeonI8mmKernels();

// The sets that this CPU supports, best first. Each architecture defines this in its own file.
std::vector<KernelSet> VectorKernelSets();

}  // namespace hearth
