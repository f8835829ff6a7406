#include <sys/auxv.h>

#include "tests/engine/kernels/sets_under_test.h"

namespace hearth {

std::vector<KernelSet> SetsUnderTest() {
  return {SupportedKernelSets().begin(), SupportedKernelSets().end()};
}

TEST(KernelSets, FollowTheCpu) {
  const bool has_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  const bool has_i8mm = (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
  EXPECT_EQ(SupportedKernelSets().front().name, has_i8mm  ? "neon-i8mm"
                                                : has_dot ? "neon-dot"
                                                          : "neon");
}

}  // namespace hearth
