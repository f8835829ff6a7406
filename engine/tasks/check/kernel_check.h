#pragma once

#include "engine/kernels/kernel_set.h"

namespace hearth {

// Runs each kernel on generated operands, and compares it with the portable kernel. A failure names
// the kernel.
Status CheckKernels(const KernelSet& kernels);

}  // namespace hearth
