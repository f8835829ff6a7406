#include <cmath>
#include <limits>
#include <numbers>

#include "tests/engine/kernels/sets_under_test.h"

namespace hearth {
namespace {

class RowwiseTest : public KernelTest {};

double Reference(Activation activation, double x) {
  switch (activation) {
    case Activation::kSilu: return x / (1 + std::exp(-x));
    case Activation::kGelu: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Activation::kGeluTanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Activation::kRelu: return std::max(x, 0.0);
    case Activation::kSigmoid: return 1 / (1 + std::exp(-x));
    case Activation::kTanh: return std::tanh(x);
    case Activation::kExp: return std::exp(x);
    case Activation::kSoftplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case Activation::kAbs: return std::abs(x);
    case Activation::kSqrt: return std::sqrt(x);
    case Activation::kReciprocal: return 1 / x;
    case Activation::kLog: return std::log(x);
  }
  return 0;
}

TEST_P(RowwiseTest, ActivationsMatchTheirDefinitions) {
  std::vector<float> x = RandomFloats(1001, 8);
  x.insert(x.end(), {0, 1e-20f, 1e-4f, -0.29f, 0.31f, 50, -50, 100, -100, 1e4f, -1e4f});
  x.push_back(std::numeric_limits<float>::quiet_NaN());
  const int count = static_cast<int>(x.size());
  const std::vector<float> factor = RandomFloats(count, 1);
  for (const Activation activation : {Activation::kSilu, Activation::kGelu, Activation::kGeluTanh,
                                      Activation::kRelu, Activation::kSigmoid, Activation::kTanh}) {
    std::vector<float> plain(count), gated(count);
    GetParam().activate(activation, x.data(), nullptr, count, plain.data());
    GetParam().activate(activation, x.data(), factor.data(), count, gated.data());
    EXPECT_TRUE(std::isnan(plain.back()));
    for (int i = 0; i < count - 1; ++i) {
      // Each is x or 1 times a factor of at most 1, computed in about ten operations.
      const double size = activation == Activation::kSigmoid ? 1 : std::abs(x[i]);
      ASSERT_NEAR(plain[i], Reference(activation, x[i]), size * 10 * kRoundoff)
          << "activation " << static_cast<int>(activation) << " of " << x[i];
      ASSERT_EQ(gated[i], plain[i] * factor[i]);
    }
  }
}

TEST_P(RowwiseTest, GatesAndRootsMatchTheirDefinitions) {
  std::vector<float> x = RandomFloats(1001, 30);
  x.insert(x.end(), {1e-20f, -1e-4f, 80, -80});
  for (const Activation function : {Activation::kExp, Activation::kSoftplus, Activation::kAbs,
                                    Activation::kSqrt, Activation::kReciprocal, Activation::kLog}) {
    std::vector<float> y(x.size());
    GetParam().activate(function, x.data(), nullptr, static_cast<int>(x.size()), y.data());
    for (size_t i = 0; i < x.size(); ++i) {
      const double expected = Reference(function, x[i]);
      ASSERT_EQ(std::isnan(y[i]), std::isnan(expected));
      if (std::isnan(expected)) continue;
      // Each takes up to about twenty operations.
      ASSERT_NEAR(y[i], expected, std::abs(expected) * 20 * kRoundoff)
          << "function " << static_cast<int>(function) << " of " << x[i];
    }
  }
}

TEST_P(RowwiseTest, NormsMatchTheirDefinitions) {
  for (const int size : {1, 7, 8, 33, 576}) {
    for (const bool centered : {false, true}) {
      const auto x = RandomFloats(size, 4), weight = RandomFloats(size, 1),
                 bias = RandomFloats(size, 1);
      std::vector<float> out(size);
      GetParam().normalize({weight.data(), centered ? bias.data() : nullptr, size, 0.5f, centered},
                           x.data(), out.data());
      double mean = 0, squares = 0;
      for (const float value : x) mean += centered ? double{value} / size : 0;
      for (const float value : x) squares += (value - mean) * (value - mean) / size;
      for (int i = 0; i < size; ++i) {
        const double expected =
            (x[i] - mean) / std::sqrt(squares + 0.5) * weight[i] + (centered ? bias[i] : 0);
        ASSERT_NEAR(out[i], expected, (4 / std::sqrt(squares + 0.5) + 1) * (size + 4) * kRoundoff);
      }
    }
  }
}

TEST_P(RowwiseTest, ANormThatOverflowsIsNotFinite) {
  const std::vector<float> x(8, 1e30f), weight(8, 1);
  std::vector<float> out(8);
  GetParam().normalize({weight.data(), nullptr, 8, 1e-5f, false}, x.data(), out.data());
  EXPECT_TRUE(std::isnan(out[0]));
}

TEST_P(RowwiseTest, SoftmaxMatchesItsDefinition) {
  for (const int size : {1, 7, 16, 33, 300}) {
    std::vector<float> x = RandomFloats(size, 8), out(size);
    for (float& value : x) value -= 1000;
    if (size > 1) x[1] = -std::numeric_limits<float>::infinity();
    GetParam().softmax(x.data(), size, out.data());
    double sum = 0;
    for (const double value : x) sum += std::exp(value + 1000);
    for (int i = 0; i < size; ++i) {
      const double expected = std::exp(x[i] + 1000.0) / sum;
      ASSERT_NEAR(out[i], expected, expected * (size + 8) * kRoundoff);
    }
  }
}

HEARTH_FOR_EACH_KERNEL_SET(RowwiseTest);

}  // namespace
}  // namespace hearth
