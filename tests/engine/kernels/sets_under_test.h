// One tester for every kernel set. Derive a suite from KernelTest and instantiate it with
// HEARTH_FOR_EACH_KERNEL_SET.
#pragma once

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "engine/kernels/kernel_set.h"

namespace hearth {

// Those that this CPU runs, and any that can be emulated on it.
std::vector<KernelSet> SetsUnderTest();

inline void PrintTo(const KernelSet& set, std::ostream* out) { *out << set.name; }

// The most that one float operation changes its result by, relative to it.
inline constexpr double kRoundoff = 0x1p-24;

class KernelTest : public testing::TestWithParam<KernelSet> {
 protected:
  int Uniform(int lowest, int highest) {
    return lowest + static_cast<int>(random_() % (highest - lowest + 1));
  }

  std::vector<float> RandomFloats(size_t count, float magnitude) {
    std::vector<float> floats(count);
    for (float& x : floats) x = static_cast<float>(Uniform(-99999, 99999)) / 99999 * magnitude;
    return floats;
  }

 private:
  std::mt19937 random_{1};
};

}  // namespace hearth

#define HEARTH_FOR_EACH_KERNEL_SET(suite) \
  INSTANTIATE_TEST_SUITE_P(Sets, suite, testing::ValuesIn(::hearth::SetsUnderTest()))
