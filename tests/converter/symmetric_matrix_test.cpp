#include "converter/quantize/symmetric_matrix.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace hearth {
namespace {

// More than two blocks of the factorization, and not a whole number of them.
constexpr int kSize = 320, kRows = 400;
constexpr double kRoundoff = 0x1p-24;

class SymmetricMatrixTest : public testing::Test {
 protected:
  SymmetricMatrixTest() {
    std::mt19937 random(1);
    for (float& x : rows_) x = std::uniform_real_distribution<float>(-1, 1)(random);
    matrix_.AddOuterProducts(rows_, 1, 0, kernels_, threads_);
  }

  void ExpectMoments(FunctionRef<double(int, int)> entry, double roundings) const {
    for (int i = 0; i < kSize; ++i) {
      for (int j = i; j < kSize; ++j) {
        double expected = 0;
        for (int row = 0; row < kRows; ++row)
          expected += double{rows_[row * kSize + i]} * rows_[row * kSize + j];
        ASSERT_NEAR(entry(i, j), expected, kRows * roundings * kRoundoff) << i << ", " << j;
      }
    }
  }

  const KernelSet& kernels_ = SupportedKernelSets().front();
  ThreadPool threads_{3};
  std::vector<float> rows_ = std::vector<float>(kRows * kSize);
  SymmetricMatrix matrix_{kSize};
};

TEST_F(SymmetricMatrixTest, SumsOuterProducts) {
  ExpectMoments([&](int i, int j) { return matrix_[i][j]; }, kRows);
}

TEST_F(SymmetricMatrixTest, TransformsAsTheRowsWould) {
  const auto transform = [](std::span<float> row) {
    for (int at = 0; at + 37 < kSize; ++at) row[at] = (row[at] - row[at + 37]) / 2;
  };
  matrix_.Transform(transform, threads_);
  for (int row = 0; row < kRows; ++row) transform(std::span(rows_).subspan(row * kSize, kSize));
  ExpectMoments([&](int i, int j) { return matrix_[i][j]; }, kRows + 8);
}

TEST_F(SymmetricMatrixTest, FactorsByCholesky) {
  ASSERT_TRUE(matrix_.FactorByCholesky(kernels_, threads_));
  ExpectMoments(
      [&](int i, int j) {
        double sum = 0;
        for (int row = 0; row <= i; ++row) sum += double{matrix_[row][i]} * matrix_[row][j];
        return sum;
      },
      kRows + kSize);
}

TEST_F(SymmetricMatrixTest, HasNoFactorUnlessPositiveDefinite) {
  for (const float entry : {1e4f, NAN}) {
    SymmetricMatrix spoiled = matrix_;
    spoiled[3][300] = entry;
    EXPECT_FALSE(spoiled.FactorByCholesky(kernels_, threads_));
  }
}

}  // namespace
}  // namespace hearth
