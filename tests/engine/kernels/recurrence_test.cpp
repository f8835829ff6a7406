#include <cmath>

#include "tests/engine/kernels/sets_under_test.h"

namespace hearth {
namespace {

class RecurrenceTest : public KernelTest {};

TEST_P(RecurrenceTest, AConvolutionMatchesItsDefinition) {
  for (const int channels : {1, 7, 16, 50}) {
    for (const size_t taps : {1, 3, 4}) {
      const auto input = RandomFloats(taps * channels, 1),
                 weights = RandomFloats(taps * channels, 1);
      const auto bias = RandomFloats(channels, 1);
      std::vector<const float*> rows(taps);
      for (size_t tap = 0; tap < taps; ++tap) rows[tap] = &input[tap * channels];
      std::vector<float> out(channels);
      GetParam().convolve(rows, weights.data(), taps > 1 ? bias.data() : nullptr, channels,
                          out.data());
      for (int channel = 0; channel < channels; ++channel) {
        double expected = taps > 1 ? bias[channel] : 0;
        for (size_t tap = 0; tap < taps; ++tap)
          expected += double{rows[tap][channel]} * weights[tap * channels + channel];
        // Each of two operations for a tap rounds a number of at most 5.
        ASSERT_NEAR(out[channel], expected, 2.0 * static_cast<double>(taps) * 5 * kRoundoff);
      }
    }
  }
}

// One column of a tile's outputs, from a state of zeros.
std::vector<double> ScanColumn(const RecurrenceTile& tile, int column) {
  const auto at = [](const TokenFloats& floats, int token, int index) -> double {
    return floats.data[token * floats.stride + index];
  };
  std::vector<double> state(tile.key_size), out(tile.tokens);
  for (int token = 0; token < tile.tokens; ++token) {
    double update = at(tile.value, token, column), predicted = 0;
    for (int row = 0; row < tile.key_size; ++row) {
      if (tile.decay.data != nullptr)
        state[row] *= at(tile.decay, token, tile.decays_by_key ? row : 0);
      predicted += at(tile.key, token, row) * state[row];
    }
    if (tile.beta.data != nullptr) update = at(tile.beta, token, 0) * (update - predicted);
    for (int row = 0; row < tile.key_size; ++row) {
      state[row] += at(tile.key, token, row) * update;
      out[token] += tile.scale * at(tile.query, token, row) * state[row];
    }
  }
  return out;
}

TEST_P(RecurrenceTest, LinearAttentionMatchesItsDefinitionWhereverAStepEnds) {
  constexpr int kTokens = 9;
  constexpr size_t kStride = 40;
  for (int trial = 0; trial < 60; ++trial) {
    const int key_size = Uniform(1, kStride), columns = Uniform(1, kRecurrenceColumns);
    // With these sizes, no sum exceeds the number of tokens.
    const float small = 1 / std::sqrt(static_cast<float>(key_size));
    const auto query = RandomFloats(kTokens * kStride, small),
               key = RandomFloats(kTokens * kStride, small);
    const auto value = RandomFloats(kTokens * kStride, 1);
    auto gates = RandomFloats(kTokens * kStride + 1, 1);
    for (float& gate : gates) gate = std::abs(gate);

    const auto tile_from = [&](size_t first, int tokens, float* state, float* out) {
      const auto rows = [&](const float* floats) {
        return TokenFloats{floats + first * kStride, kStride};
      };
      return RecurrenceTile{state,
                            key_size,
                            columns,
                            tokens,
                            rows(query.data()),
                            rows(key.data()),
                            rows(value.data()),
                            trial % 3 > 0 ? rows(gates.data()) : TokenFloats(),
                            trial % 2 > 0 ? rows(&gates[1]) : TokenFloats(),
                            trial % 3 == 2,
                            0.5f,
                            out + first * kStride,
                            kStride};
    };
    const auto run = [&](int cut) {
      std::vector<float> state(size_t{kRecurrenceColumns} * key_size), out(kTokens * kStride);
      GetParam().recur(tile_from(0, cut, state.data(), out.data()));
      if (cut < kTokens) GetParam().recur(tile_from(cut, kTokens - cut, state.data(), out.data()));
      return out;
    };
    std::vector<float> out = run(kTokens);
    ASSERT_EQ(run(Uniform(1, kTokens - 1)), out);
    for (int column = 0; column < columns; ++column) {
      const std::vector<double> expected =
          ScanColumn(tile_from(0, kTokens, nullptr, out.data()), column);
      for (int token = 0; token < kTokens; ++token)
        ASSERT_NEAR(out[token * kStride + column], expected[token],
                    kTokens * kTokens * (key_size + 4) * kRoundoff);
    }
  }
}

HEARTH_FOR_EACH_KERNEL_SET(RecurrenceTest);

}  // namespace
}  // namespace hearth
