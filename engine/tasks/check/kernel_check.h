#pragma once

#include "engine/kernels/kernel_set.h"

namespace hearth {

// Runs each kernel on made-up operands, beside the portable one. A failure names the kernel.
Status CheckKernels(const KernelSet& kernels);

}  // namespace hearth
