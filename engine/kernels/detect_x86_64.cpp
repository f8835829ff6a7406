#include <cpuid.h>

#include "engine/kernels/instruction_sets.h"

namespace hearth {
namespace {

// For the features that not every compiler's __builtin_cpu_supports knows.
struct CpuidLeaf {
  CpuidLeaf(unsigned leaf, unsigned subleaf) {
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
  }
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

}  // namespace

std::vector<KernelSet> VectorKernelSets() {
  const bool has_f16c = (CpuidLeaf(1, 0).ecx & bit_F16C) != 0;
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c) return {};
  std::vector<KernelSet> sets;
  const bool has_avx512 = __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  if (has_avx512 && __builtin_cpu_supports("avx512vnni")) sets.push_back(Avx512VnniKernels());
  if ((CpuidLeaf(7, 1).eax & bit_AVXVNNI) != 0) sets.push_back(AvxVnniKernels());
  if (has_avx512) sets.push_back(Avx512Kernels());
  sets.push_back(Avx2Kernels());
  return sets;
}

}  // namespace hearth
