// NEON's kernels, with products of many rows on smmla: Cortex-A510, A710, X2 and later.
#include "engine/kernels/common/product.h"
#include "engine/kernels/instruction_sets.h"
#include "engine/kernels/neon/sdot.h"

namespace hearth {
namespace kernels {
namespace {

struct NeonI8mm : Neon {};

template <int kBits>
struct Smmla : Sdot<kBits> {
  using Word = Neon::Word;

  HEARTH_INLINE static void NextSquare(Word& sums, Word codes, Word values) {
    sums = As<Word>(vmmlaq_s32(As<int32x4_t>(sums), As<int8x16_t>(values), As<int8x16_t>(codes)));
  }
};

}  // namespace
}  // namespace kernels

KernelSet NeonI8mmKernels() {
  KernelSet set = NeonDotKernels();
  set.name = "neon-i8mm";
  set.product = kernels::SelectProduct<kernels::NeonI8mm, kernels::Smmla>;
  return set;
}

}  // namespace hearth
