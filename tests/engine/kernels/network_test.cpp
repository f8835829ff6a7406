// The kernels of convolutional and 8-bit networks, against their definitions.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "tests/engine/kernels/sets_under_test.h"

namespace hearth {
namespace {

class NetworkTest : public KernelTest {
 protected:
  const NetworkKernels& kernels() const { return GetParam().networks; }

  // Half are at the ends of the range, where a product in 16 bits would saturate.
  template <class T>
  std::vector<T> RandomIntegers(size_t count, int lowest, int highest) {
    std::vector<T> integers(count);
    for (T& x : integers) {
      const int kind = Uniform(0, 3);
      x = static_cast<T>(kind == 0 ? lowest : kind == 1 ? highest : Uniform(lowest, highest));
    }
    return integers;
  }
  std::vector<uint8_t> RandomCodes(size_t count) { return RandomIntegers<uint8_t>(count, 0, 255); }

  // Patches that overlap, in runs with gaps between them.
  struct Patches {
    Patches(const std::vector<int>& run_steps, int pixels) : starts(pixels) {
      for (const int count : run_steps) {
        runs.push_back({std::ssize(steps) * 2 * kStepBytes, count});
        for (int step = 0; step < count; ++step) steps.push_back(runs.back().offset / 4 + step);
      }
    }
    size_t input_steps() const { return steps.back() + starts.size(); }
    PatchTile Tile(const void* x, const void* panels, int outputs, float* out) {
      for (size_t pixel = 0; pixel < starts.size(); ++pixel)
        starts[pixel] = static_cast<const std::byte*>(x) + pixel * kStepBytes;
      return {static_cast<const std::byte*>(panels),
              std::ssize(steps),
              outputs,
              runs,
              starts.data(),
              static_cast<int>(starts.size()),
              out};
    }
    size_t WeightStep(int output, size_t step) const {
      return (output / kPanelRows * steps.size() + step) * kPanelRows + output % kPanelRows;
    }

    std::vector<PatchRun> runs;
    std::vector<int64_t> steps;  // Where each is in a patch.
    std::vector<const std::byte*> starts;
  };

  template <class Body>
  void ForEachProduct(const Body& body) {
    for (int pixels = 1; pixels <= 9; ++pixels) {
      for (const int outputs : {1, 24, 48, 64}) body(Patches({3, 1, 6}, pixels), outputs);
    }
    body(Patches({kMostRunSteps, 7, 100, 101}, 13), 50);
    body(Patches({5}, kTilePixels), 17);
  }

  // Calls `body(row)` with the geometry filled in.
  template <class Body>
  void ForEachDepthwiseRow(const Body& body) {
    for (const auto& [taps, stride, dilation] :
         {std::tuple{3, 1, 1}, {3, 2, 1}, {5, 1, 1}, {5, 2, 1}, {7, 1, 1}, {3, 1, 2}, {2, 3, 1}}) {
      for (const auto& [width, first, pixels, channels] :
           {std::tuple{30, -2, 19, 21}, {2, -3, 5, 3}, {40, 1, 8, 64}, {4, 9, 1, 16}}) {
        body(DepthwiseRow{.rows = 2,
                          .row_stride = int64_t{width} * channels,
                          .width = width,
                          .first_column = first,
                          .taps = taps,
                          .stride = stride,
                          .dilation = dilation,
                          .pixel_stride = channels,
                          .channels = channels,
                          .pixels = pixels,
                          .sums = sums_.data()});
      }
    }
  }

  template <class Element, class Weight>
  void CheckDepthwise(const DepthwiseRow& row, double roundoff) {
    for (int at = 0; at < row.pixels * row.channels; ++at) {
      const int pixel = at / row.channels, channel = at % row.channels;
      double sum = 0, magnitude = 0;
      for (int64_t tap = 0; tap < row.rows * row.taps; ++tap) {
        const int64_t column =
            row.first_column + pixel * row.stride + tap % row.taps * row.dilation;
        if (column < 0 || column >= row.width) continue;
        const int64_t place = tap / row.taps * row.row_stride + column * row.channels + channel;
        const double x = static_cast<const Element*>(row.x)[place];
        const double term =
            (x - row.zero) * static_cast<const Weight*>(row.weights)[tap * row.channels + channel];
        sum += term;
        magnitude += std::abs(term);
      }
      ASSERT_NEAR(Sum(pixel, channel), sum, magnitude * 2 * row.taps * row.rows * roundoff);
    }
  }

  float Sum(int pixel, int channel) const { return sums_[pixel * kTileChannels + channel]; }

  std::vector<float> sums_ =
      std::vector<float>(size_t{kTilePixels + kDepthwisePixels} * kTileChannels, NAN);
};

// Only a value within rounding error of a tie may take either neighbour.
void ExpectCode(int code, double value, const Rounding& rounding) {
  const double steps =
      std::clamp<double>(value / rounding.scale + rounding.zero, rounding.lowest, rounding.highest);
  EXPECT_NEAR(code, steps, 0.5 + 1e-3);
}

double Apply(const Epilogue& epilogue, double x) {
  const double alpha = epilogue.alpha, min = epilogue.min, max = epilogue.max;
  switch (epilogue.curve) {
    case Curve::kNone: return x;
    case Curve::kClip: return std::clamp(x, min, max);
    case Curve::kLeakyRelu: return x < 0 ? alpha * x : x;
    case Curve::kHardSigmoid: return std::clamp(alpha * x + epilogue.beta, 0.0, 1.0);
    case Curve::kHardSwish: return x * std::clamp(x + 3, 0.0, 6.0) / 6;
    case Curve::kSigmoid: return 1 / (1 + std::exp(-x));
    case Curve::kSilu: return x / (1 + std::exp(-x));
    case Curve::kRound: return alpha * std::clamp(std::nearbyint(x / alpha), min, max);
  }
  return NAN;
}

TEST_P(NetworkTest, MultipliesFloatPatches) {
  ForEachProduct([&](Patches patches, int outputs) {
    const auto x = RandomFloats(patches.input_steps(), 1);
    const auto weights = RandomFloats(RoundUp(outputs, kPanelRows) * patches.steps.size(), 1);
    const PatchTile tile = patches.Tile(x.data(), weights.data(), outputs, sums_.data());
    kernels().multiply_floats(tile);
    for (int at = 0; at < tile.pixels * outputs; ++at) {
      double sum = 0, magnitude = 0;
      for (size_t step = 0; step < patches.steps.size(); ++step) {
        const double term = double{x[at / outputs + patches.steps[step]]} *
                            weights[patches.WeightStep(at % outputs, step)];
        sum += term;
        magnitude += std::abs(term);
      }
      ASSERT_NEAR(Sum(at / outputs, at % outputs), sum, magnitude * (tile.steps + 1) * kRoundoff);
    }
  });
}

TEST_P(NetworkTest, MultipliesCodesExactly) {
  ForEachProduct([&](Patches patches, int outputs) {
    const int padded = RoundUp(outputs, kPanelRows);
    const size_t depth = patches.steps.size() * kStepBytes;
    const auto x = RandomCodes(patches.input_steps() * kStepBytes);
    const auto weights = RandomIntegers<int8_t>(padded * depth, -128, 127);
    const auto weight = [&](int output, size_t at) {
      return weights[patches.WeightStep(output, at / 4) * 4 + at % 4];
    };
    const auto zeros = RandomIntegers<int32_t>(padded, -128, 127);
    std::vector<int32_t> totals(padded);
    for (size_t at = 0; at < padded * depth; ++at)
      totals[at / depth] += weight(static_cast<int>(at / depth), at % depth);
    PatchTile tile = patches.Tile(x.data(), weights.data(), outputs, sums_.data());
    tile.zero = Uniform(0, 255);
    tile.weight_sums = totals.data();
    tile.weight_zeros = Uniform(0, 1) == 0 ? zeros.data() : nullptr;
    tile.keeps_integers = Uniform(0, 1) == 0;
    kernels().multiply_codes(tile);
    for (int at = 0; at < tile.pixels * outputs; ++at) {
      const int pixel = at / outputs, output = at % outputs;
      int32_t sum = 0;
      for (size_t column = 0; column < depth; ++column) {
        sum += (x[(pixel + patches.steps[column / 4]) * 4 + column % 4] - tile.zero) *
               (weight(output, column) - (tile.weight_zeros != nullptr ? zeros[output] : 0));
      }
      int32_t bits;
      std::memcpy(&bits, &sums_[pixel * kTileChannels + output], sizeof bits);
      ASSERT_EQ(bits, tile.keeps_integers ? sum : std::bit_cast<int32_t>(static_cast<float>(sum)));
    }
  });
}

TEST_P(NetworkTest, ConvolvesFloatsDepthwise) {
  ForEachDepthwiseRow([&](DepthwiseRow row) {
    const auto x = RandomFloats(row.rows * row.row_stride, 1);
    const auto weights = RandomFloats(row.rows * row.taps * row.channels, 1);
    row.x = x.data();
    row.weights = weights.data();
    kernels().depthwise_floats(row);
    CheckDepthwise<float, float>(row, kRoundoff);
  });
}

TEST_P(NetworkTest, ConvolvesCodesDepthwiseExactly) {
  ForEachDepthwiseRow([&](DepthwiseRow row) {
    const auto x = RandomCodes(row.rows * row.row_stride);
    const auto weights = RandomIntegers<int16_t>(row.rows * row.taps * row.channels, -255, 255);
    row.x = x.data();
    row.weights = weights.data();
    row.zero = RandomCodes(1)[0];
    kernels().depthwise_codes(row);
    CheckDepthwise<uint8_t, int16_t>(row, 0);
  });
}

TEST_P(NetworkTest, FinishesWithEachCurveAddendAndOutput) {
  constexpr int kPixels = 3, kChannels = 21, kStride = 23, kSize = kPixels * kStride;
  // Multiples of 1/8, so that kRound gets exact values, and some ties.
  const auto eighths = [&](size_t count) {
    std::vector<float> values(count);
    for (float& x : values) x = static_cast<float>(Uniform(-16, 16)) / 8;
    return values;
  };
  for (int variant = 0; variant < 8 * 3 * 2 * 2; ++variant) {
    const int addend_kind = variant / 8 % 3;
    const Epilogue epilogue{static_cast<Curve>(variant % 8),
                            0.25f,
                            0.4f,
                            -3,
                            2,
                            variant / 24 % 2 == 0,
                            addend_kind == 2,
                            {1.0f / 64, 100},
                            variant / 48 == 0,
                            {0.03f, 77, 5, 250}};
    const auto sums = eighths(kSize), scales = eighths(kChannels), bias = eighths(kChannels);
    const auto floats = eighths(kSize), gains = eighths(kChannels);
    const auto codes = RandomCodes(kSize);
    const std::array<const void*, 3> addends = {nullptr, floats.data(), codes.data()};
    const bool by_channel = Uniform(0, 1) == 0;
    std::vector<float> out(kSize, 9);
    std::vector<uint8_t> out_codes(kSize, 1);
    kernels().finish(
        epilogue, {sums.data(), kStride, kPixels, kChannels, by_channel ? scales.data() : nullptr,
                   1.5f, by_channel ? bias.data() : nullptr, addends[addend_kind],
                   epilogue.gives_codes ? static_cast<void*>(out_codes.data()) : out.data(),
                   kStride, by_channel ? gains.data() : nullptr});
    for (int at = 0; at < kSize; ++at) {
      const int channel = at % kStride;
      if (channel >= kChannels) {
        ASSERT_TRUE(out[at] == 9 && out_codes[at] == 1) << "it wrote between the pixels";
        continue;
      }
      const double x = by_channel ? sums[at] * scales[channel] + bias[channel] : sums[at] * 1.5;
      const double more =
          std::array<double, 3>{0, floats[at], (codes[at] - 100) / 64.0}[addend_kind];
      const double y = epilogue.adds_last ? Apply(epilogue, x) + more : Apply(epilogue, x + more);
      if (epilogue.gives_codes) {
        ExpectCode(out_codes[at], by_channel ? y * gains[channel] : y, epilogue.out);
      } else {
        ASSERT_NEAR(out[at], y, 8 * kRoundoff * (1 + std::abs(x) + std::abs(more))) << variant;
      }
    }
  }
}

TEST_P(NetworkTest, AFloatKernelFinishesItsSumsAsFinishDoes) {
  // `run(epilogue, output)` computes the sums, and finishes them if it is given those.
  const auto check = [&](int pixels, int channels, const auto& run) {
    const size_t stride = channels + 3;
    const auto scales = RandomFloats(channels, 2), bias = RandomFloats(channels, 2);
    const auto addend = RandomFloats(pixels * stride, 2);
    const Epilogue epilogue{
        static_cast<Curve>(Uniform(0, 4)), 0.25f, 0.4f, -1, 2, Uniform(0, 3) == 0};
    std::vector<float> expected(addend.size(), 9), out = expected;
    EpilogueTile tile{sums_.data(),
                      kTileChannels,
                      pixels,
                      channels,
                      Uniform(0, 1) == 0 ? scales.data() : nullptr,
                      1.5f,
                      Uniform(0, 1) == 0 ? bias.data() : nullptr,
                      Uniform(0, 1) == 0 ? addend.data() : nullptr,
                      expected.data(),
                      stride};
    run(nullptr, nullptr);
    kernels().finish(epilogue, tile);
    tile.out = out.data();
    run(&epilogue, &tile);
    EXPECT_EQ(out, expected);
  };
  ForEachProduct([&](Patches patches, int outputs) {
    const auto x = RandomFloats(patches.input_steps(), 1);
    const auto weights = RandomFloats(RoundUp(outputs, kPanelRows) * patches.steps.size(), 1);
    PatchTile tile = patches.Tile(x.data(), weights.data(), outputs, sums_.data());
    check(tile.pixels, outputs, [&](const Epilogue* epilogue, const EpilogueTile* output) {
      tile.epilogue = epilogue;
      tile.output = output;
      kernels().multiply_floats(tile);
    });
  });
  ForEachDepthwiseRow([&](DepthwiseRow row) {
    const auto x = RandomFloats(row.rows * row.row_stride, 1);
    const auto weights = RandomFloats(row.rows * row.taps * row.channels, 1);
    row.x = x.data();
    row.weights = weights.data();
    check(row.pixels, row.channels, [&](const Epilogue* epilogue, const EpilogueTile* output) {
      row.epilogue = epilogue;
      row.output = output;
      kernels().depthwise_floats(row);
    });
  });
}

TEST_P(NetworkTest, WinogradsTransformsMakeAConvolution) {
  constexpr int kChannels = 21;
  constexpr double kKernelToPoints[4][3] = {{1, 0, 0}, {.5, .5, .5}, {.5, -.5, .5}, {0, 0, 1}};
  const auto x = RandomFloats(size_t{kWinogradPoints} * kChannels, 1), kernel = RandomFloats(9, 1);
  std::array<const float*, kWinogradPoints> pixels;
  for (int at = 0; at < kWinogradPoints; ++at) pixels[at] = &x[at * kChannels];
  std::vector<float> points(size_t{kWinogradPoints} * kTileChannels);
  kernels().to_winograd(pixels, kChannels, points.data(), kTileChannels);
  for (int at = 0; at < std::ssize(points); ++at) {
    const int point = at / kTileChannels;
    double weight = 0;
    for (int tap = 0; tap < 9; ++tap)
      weight +=
          kKernelToPoints[point / 4][tap / 3] * kernel[tap] * kKernelToPoints[point % 4][tap % 3];
    points[at] *= static_cast<float>(weight);
  }
  kernels().from_winograd(points.data(), kTileChannels, kChannels, sums_.data(),
                          &sums_[2 * kTileChannels]);
  for (int at = 0; at < 4 * kChannels; ++at) {
    const int pixel = at / kChannels, channel = at % kChannels;
    double sum = 0;
    for (int tap = 0; tap < 9; ++tap)
      sum += double{kernel[tap]} * pixels[(pixel / 2 + tap / 3) * 4 + pixel % 2 + tap % 3][channel];
    // Nine products, each of sums of up to 4 and 2.25, and a few roundings on the way.
    ASSERT_NEAR(Sum(pixel, channel), sum, 9 * 4 * 2.25 * 8 * kRoundoff);
  }
}

TEST_P(NetworkTest, PoolsWindows) {
  for (const int channels : {1, 21, 64}) {
    constexpr int kTaps = 2 * 3, kZero = 9;
    const auto codes = RandomCodes(size_t{kTaps} * channels);
    std::vector<float> floats(codes.size()), greatest(channels);
    std::ranges::transform(codes, floats.begin(), [](int code) { return code - 300; });
    std::vector<uint8_t> greatest_codes(channels);
    PoolWindow window{floats.data(), 2, 3, int64_t{3} * channels, channels, channels, kZero};
    kernels().max_floats(window, greatest.data());
    kernels().average_floats(window, 4, sums_.data());
    window.x = codes.data();
    kernels().max_codes(window, greatest_codes.data());
    kernels().average_codes(window, 4, &sums_[kTileChannels]);
    for (int channel = 0; channel < channels; ++channel) {
      int most = 0, sum = 0;
      for (int tap = 0; tap < kTaps; ++tap) {
        most = std::max<int>(most, codes[tap * channels + channel]);
        sum += codes[tap * channels + channel];
      }
      ASSERT_EQ(greatest_codes[channel], most);
      ASSERT_EQ(greatest[channel], most - 300);
      ASSERT_EQ(Sum(0, channel), (sum - kTaps * 300) / 4.0);
      ASSERT_EQ(Sum(1, channel), (sum - kTaps * kZero) / 4.0);
    }
  }
}

TEST_P(NetworkTest, QuantizesTiesToEvenAndBack) {
  std::vector<float> x = {INFINITY, -INFINITY, 1e30f};
  for (int quarter = -1100; quarter < 1100; ++quarter)
    x.push_back(0.75f * static_cast<float>(quarter));
  for (const Rounding rounding : {Rounding{3, 7}, Rounding{3, -5, -128, 127}}) {
    std::vector<uint8_t> codes(x.size());
    std::vector<float> back(x.size());
    kernels().quantize(x.data(), std::ssize(x), rounding, codes.data());
    kernels().dequantize(codes.data(), std::ssize(x), rounding, back.data());
    for (size_t at = 0; at < x.size(); ++at) {
      const auto code = static_cast<int>(std::clamp<double>(
          std::nearbyint(x[at] / 3) + rounding.zero, rounding.lowest, rounding.highest));
      ASSERT_EQ(codes[at], code & 0xFF) << x[at];
      ASSERT_EQ(back[at], 3 * (code - rounding.zero));
    }
  }
}

TEST_P(NetworkTest, ARangeHoldsZeroAndSkipsNan) {
  std::vector<float> x(37, 2);
  x[3] = NAN;
  EXPECT_EQ(kernels().find_range(x.data(), 37), (std::array<float, 2>{0, 2}));
  x[36] = -5;
  EXPECT_EQ(kernels().find_range(x.data(), 37), (std::array<float, 2>{-5, 2}));
}

TEST_P(NetworkTest, LooksUpEveryCodeInPlace) {
  constexpr int kCount = 263, kStride = 265;
  const auto table = RandomCodes(256);
  std::vector<uint8_t> codes(size_t{2} * kStride);
  for (size_t at = 0; at < codes.size(); ++at) codes[at] = at % 256;
  kernels().look_up(table.data(), codes.data(), 2, kCount, kStride, codes.data());
  for (size_t at = 0; at < codes.size(); ++at)
    ASSERT_EQ(codes[at], at % kStride < kCount ? table[at % 256] : at % 256);
}

TEST_P(NetworkTest, AddsAndMultipliesCodes) {
  constexpr int kCount = 37;
  const Rounding rounding{0.07f, 120, 3, 254};
  for (int variant = 0; variant < 8; ++variant) {
    const auto left = RandomCodes(kCount), right = RandomCodes(kCount);
    const CodeOperand a{left.data(), variant % 2 == 1, 0.05f, 130};
    const CodeOperand b{right.data(), variant / 2 % 2 == 1, -0.02f, 90};
    std::vector<uint8_t> out(kCount);
    kernels().combine(a, b, variant >= 4, kCount, rounding, out.data());
    for (int at = 0; at < kCount; ++at) {
      const double x = (left[a.repeats ? 0 : at] - a.zero) * double{a.scale};
      const double y = (right[b.repeats ? 0 : at] - b.zero) * double{b.scale};
      ExpectCode(out[at], variant >= 4 ? x * y : x + y, rounding);
    }
  }
}

HEARTH_FOR_EACH_KERNEL_SET(NetworkTest);

}  // namespace
}  // namespace hearth
