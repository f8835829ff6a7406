#include "tests/engine/kernels/sets_under_test.h"

namespace hearth {

namespace kernels {
std::vector<KernelSet> EmulatedVnniSets();
}

std::vector<KernelSet> SetsUnderTest() {
  std::vector<KernelSet> sets(SupportedKernelSets().begin(), SupportedKernelSets().end());
  if (!FindKernelSet("avx2")) return sets;
  for (const KernelSet& set : kernels::EmulatedVnniSets()) sets.push_back(set);
  return sets;
}

TEST(KernelSets, FollowTheCpu) {
  EXPECT_EQ(FindKernelSet("avx2").has_value(), __builtin_cpu_supports("avx2") != 0);
  EXPECT_EQ(SupportedKernelSets().back().name, "portable");
  EXPECT_EQ(*FindKernelSet(""), &SupportedKernelSets().front());
  EXPECT_NE(FindKernelSet("mmx").error().message.find("portable"), std::string::npos);
}

}  // namespace hearth
