#include <cmath>

#include "engine/kernels/weights.h"
#include "tests/engine/kernels/sets_under_test.h"

namespace hearth {
namespace {

class FloatProductTest : public KernelTest {
 protected:
  void Prepare(int rows, int outputs, int depth) {
    weights_ = {outputs, depth};
    panels_ = RandomFloats(weights_.float_bytes() / sizeof(float), 1);
    input_ = RandomFloats(static_cast<size_t>(rows) * depth, 1);
    bias_ = RandomFloats(outputs, 1);
    rows_.clear();
    for (int row = 0; row < rows; ++row) rows_.push_back(&input_[static_cast<size_t>(row) * depth]);
  }

  // Gives [row][output], or its transpose if `across`.
  std::vector<float> Multiply(int first, int count, bool across = false,
                              const int64_t* offsets = nullptr) {
    std::vector<float> out(static_cast<size_t>(count) * weights_.rows);
    GetParam().multiply_floats({panels_.data(), weights_.rows, weights_.columns, &rows_[first],
                                count, offsets, bias_.data(), out.data(),
                                static_cast<size_t>(across ? 1 : weights_.rows),
                                static_cast<size_t>(across ? count : 1)});
    return out;
  }

  Weights weights_;
  std::vector<float> panels_, input_, bias_;
  std::vector<const float*> rows_;
};

TEST_P(FloatProductTest, MatchesItsDefinitionInBothOrders) {
  for (const auto& [rows, outputs, depth] :
       {std::tuple{1, 1, 1}, {5, 17, 97}, {13, 47, 385}, {2, 64, 3}, {kFloatTileRows, 64, 20}}) {
    Prepare(rows, outputs, depth);
    std::vector<int64_t> backwards(depth);
    for (int column = 0; column < depth; ++column) backwards[column] = depth - 1 - column;
    for (const bool gathers : {false, true}) {
      const auto out = Multiply(0, rows, gathers, gathers ? backwards.data() : nullptr);
      for (int at = 0; at < rows * outputs; ++at) {
        const int row = gathers ? at % rows : at / outputs;
        const int output = gathers ? at / rows : at % outputs;
        double sum = bias_[output], magnitude = 1;
        for (int column = 0; column < depth; ++column) {
          const double term = double{rows_[row][gathers ? backwards[column] : column]} *
                              panels_[weights_.FloatIndex(output, column)];
          sum += term;
          magnitude += std::abs(term);
        }
        ASSERT_NEAR(out[at], sum, magnitude * (depth + 2) * kRoundoff);
      }
    }
  }
}

TEST_P(FloatProductTest, ARowsBitsDoNotDependOnTheOthers) {
  constexpr int kRows = 15, kOutputs = 50;
  Prepare(kRows, kOutputs, 500);
  const std::vector<float> together = Multiply(0, kRows);
  for (int row = 0; row < kRows; ++row) {
    ASSERT_EQ(Multiply(row, 1), std::vector(together.begin() + row * kOutputs,
                                            together.begin() + (row + 1) * kOutputs));
  }
}

HEARTH_FOR_EACH_KERNEL_SET(FloatProductTest);

}  // namespace
}  // namespace hearth
