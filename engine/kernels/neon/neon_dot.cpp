// NEON's kernels, with products on sdot: Cortex-A55, A75 and later.
#include "engine/kernels/common/patch_product.h"
#include "engine/kernels/common/product.h"
#include "engine/kernels/instruction_sets.h"
#include "engine/kernels/neon/sdot.h"

namespace hearth {
namespace kernels {
namespace {

// A name of its own keeps the linker from giving these kernels to a CPU without sdot.
struct NeonDot : Neon {};

}  // namespace
}  // namespace kernels

KernelSet NeonDotKernels() {
  KernelSet set = NeonKernels();
  set.name = "neon-dot";
  set.product = kernels::SelectProduct<kernels::NeonDot, kernels::Sdot>;
  set.networks.multiply_codes =
      kernels::PatchProduct<kernels::NeonDot, kernels::SdotMath>::Multiply;
  return set;
}

}  // namespace hearth
