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

// Those that this CPU runs, best first. Each architecture has a file that defines it.
std::vector<KernelSet> VectorKernelSets();

}  // namespace hearth
