#include <cmath>

#include "engine/kernels/weights.h"
#include "tests/engine/kernels/sets_under_test.h"

namespace hearth {
namespace {

class Conv1dTest : public KernelTest {
 protected:
  static constexpr int kLength = 131;

  void Prepare(int outputs, int channels, int taps, int dilation) {
    weights_ = {outputs, channels * taps};
    panels_ = RandomFloats(weights_.float_bytes() / sizeof(float), 1);
    x_ = RandomFloats(static_cast<size_t>(channels) * kLength, 1);
    bias_ = RandomFloats(outputs, 1);
    tile_ = {panels_.data(), outputs, channels, taps, dilation, bias_.data(), x_.data(), kLength};
    tile_.scale = 0.5f;
    tile_.slope = 0.25f;
  }

  std::vector<float> Convolve(int first, int positions,
                              std::span<const float* const> addends = {}) {
    std::vector<float> out(static_cast<size_t>(tile_.outputs) * positions);
    std::vector<float> scratch(static_cast<size_t>(tile_.channels) *
                                   Conv1dScratchRow(positions, tile_.taps, tile_.dilation),
                               NAN);
    tile_.first = first;
    tile_.positions = positions;
    tile_.addends = addends;
    tile_.out = out.data();
    tile_.out_stride = positions;
    tile_.scratch = scratch.data();
    GetParam().conv1d(tile_);
    return out;
  }

  double Activated(int channel, int at) const {
    const double x = at >= 0 && at < kLength ? x_[channel * kLength + at] * tile_.scale : 0;
    return x > 0 ? x : x * tile_.slope;
  }

  Weights weights_;
  std::vector<float> panels_, x_, bias_;
  Conv1dTile tile_{};
};

TEST_P(Conv1dTest, MatchesItsDefinitionWithinAndPastBothEnds) {
  for (const auto& [outputs, channels, taps, dilation, first, positions] :
       {std::tuple{1, 1, 1, 1, 0, 1},
        {17, 5, 3, 1, -1, kLength},
        {8, 9, 7, 12, -36, 97},
        {35, 3, 2, 1, 100, 48},
        {4, 2, 3, 2, -300, 20},
        {4, 2, 3, 2, 300, 33}}) {
    Prepare(outputs, channels, taps, dilation);
    const std::vector<float> addend = RandomFloats(static_cast<size_t>(outputs) * positions, 1);
    const auto out = Convolve(first, positions, std::array{addend.data(), addend.data()});
    for (int at = 0; at < outputs * positions; ++at) {
      const int output = at / positions;
      double sum = bias_[output] + 2.0 * addend[at];
      double magnitude = std::abs(bias_[output]) + 2 * std::abs(addend[at]);
      for (int column = 0; column < weights_.columns; ++column) {
        const double term =
            Activated(column / taps, first + at % positions + column % taps * dilation) *
            panels_[weights_.FloatIndex(output, column)];
        sum += term;
        magnitude += std::abs(term);
      }
      ASSERT_NEAR(out[at], sum, magnitude * (weights_.columns + 4) * kRoundoff);
    }
  }
}

TEST_P(Conv1dTest, APositionsBitsDoNotDependOnItsTile) {
  constexpr int kOutputs = 9, kPositions = 70;
  Prepare(kOutputs, 20, 5, 2);
  const std::vector<float> together = Convolve(-4, kPositions);
  for (int position = 0; position < kPositions; ++position) {
    const std::vector<float> alone = Convolve(position - 4, 1);
    for (int output = 0; output < kOutputs; ++output)
      ASSERT_EQ(alone[output], together[output * kPositions + position]);
  }
}

HEARTH_FOR_EACH_KERNEL_SET(Conv1dTest);

}  // namespace
}  // namespace hearth
