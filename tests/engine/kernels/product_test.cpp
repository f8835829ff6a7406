#include <cmath>
#include <cstring>
#include <limits>

#include "tests/engine/kernels/multiply.h"
#include "tests/engine/kernels/sets_under_test.h"

namespace hearth {
namespace {

std::vector<QuantizedFormat> AllFormats() {
  std::vector<QuantizedFormat> formats;
  for (const int bits : {4, 8}) {
    for (const int group : {16, 32, 64, 256}) {
      for (const bool zero_points : {false, true}) {
        formats.push_back({bits, group, zero_points});
        if (group != 64) formats.push_back({bits, group, zero_points, false, true});
      }
    }
  }
  return formats;
}

// A matrix in panels, beside the weights that it stands for.
struct TestMatrix {
  PanelLayout layout;
  Buffer bytes;
  std::vector<double> weights;
  std::vector<double> scales;  // For each weight.

  float factor = 1;

  QuantizedMatrix view() const { return {layout, bytes.data(), factor}; }
};

class ProductTest : public KernelTest {
 protected:
  // A code or a zero of -1 stands for random ones.
  TestMatrix MakeMatrix(const PanelLayout& layout, int fixed_code = -1, int fixed_zero = -1) {
    TestMatrix matrix{layout, *Buffer::Allocate(layout.bytes())};
    const QuantizedFormat format = layout.format;
    const auto pick = [&](int fixed) {
      return fixed >= 0 ? fixed : Uniform(0, (1 << format.bits) - 1);
    };
    std::byte* data = matrix.bytes.data();
    for (int row = 0; row < layout.rows; ++row) {
      for (int group = 0; group < layout.groups(); ++group) {
        const float scale = static_cast<float>(Uniform(-1000, 1000)) * 0x1p-16f;
        const int zero = format.zero_points ? pick(fixed_zero) : format.default_zero();
        const size_t index = layout.ScaleIndex(row, group);
        reinterpret_cast<Half*>(data + layout.scales_offset())[index] = FloatToHalf(scale);
        if (format.zero_points) data[layout.zeros_offset() + index] = static_cast<std::byte>(zero);
        const int end = std::min(layout.columns, (group + 1) * format.group);
        for (int column = group * format.group; column < end; ++column) {
          const int code = pick(fixed_code);
          data[layout.CodeOffset(row, column)] |=
              static_cast<std::byte>(code << layout.CodeShift(column));
          matrix.weights.push_back((code - zero) * double{scale});
          matrix.scales.push_back(scale);
        }
      }
    }
    return matrix;
  }

  // Activations that 8 bits hold exactly, so that only float rounding is left to allow for.
  std::vector<float> ExactActivations(int rows, int columns) {
    std::vector<float> x;
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; ++column) {
        const int value = column % kMinGroup == 0 ? 127 : Uniform(-127, 127);
        x.push_back(std::ldexp(static_cast<float>(value), -((row + column / kBlockColumns) % 5)));
      }
    }
    return x;
  }

  static size_t Stride(const TestMatrix& matrix) { return matrix.layout.panels() * kPanelRows; }

  std::vector<float> Multiply(const TestMatrix& matrix, std::span<const float> x) {
    return MultiplyQuantized(GetParam(), matrix.view(), x);
  }

  // `slack` is how far rounding to 8 bits may move an activation.
  void ExpectProduct(const TestMatrix& matrix, const std::vector<float>& x, double slack = 0) {
    const PanelLayout& layout = matrix.layout;
    const std::vector<float> out = Multiply(matrix, x);
    for (size_t row = 0; row < x.size() / layout.columns; ++row) {
      for (int n = 0; n < layout.rows; ++n) {
        double expected = 0, magnitude = 0, moved = 0;
        for (int k = 0; k < layout.columns; ++k) {
          const double weight = matrix.weights[n * layout.columns + k];
          const double input = x[row * layout.columns + k];
          expected += weight * input;
          // Codes and zeros are multiplied apart, and each is below 2^bits.
          magnitude +=
              std::abs(input * matrix.scales[n * layout.columns + k]) * (1 << layout.format.bits);
          moved += std::abs(weight) * slack;
        }
        // Float activations are summed a column at a time, and rounded ones a block at a time.
        const int sums = layout.format.float_activations ? layout.columns : layout.blocks();
        ASSERT_NEAR(out[row * Stride(matrix) + n] / matrix.factor, expected,
                    moved + magnitude * kRoundoff * (sums + 6))
            << layout.format.bits << " bits, group " << layout.format.group << ", zero points "
            << layout.format.zero_points << ", " << layout.rows << " by " << layout.columns
            << ", row " << row << ", output " << n;
      }
    }
  }
};

TEST_P(ProductTest, MatchesTheDefinitionOnEdgeShapes) {
  for (const QuantizedFormat& format : AllFormats()) {
    for (const int columns : {1, 16, 33, 100, 288}) {
      const TestMatrix matrix = MakeMatrix({format, Uniform(1, 70), columns});
      for (const int rows : {1, 2, 3, 4, 5, 6, 7, 13}) {
        ExpectProduct(matrix, ExactActivations(rows, columns));
      }
    }
  }
}

TEST_P(ProductTest, AddsABias) {
  for (const QuantizedFormat& format : AllFormats()) {
    const TestMatrix matrix = MakeMatrix({format, 37, 64});
    ExpectBiasIsAdded(GetParam(), matrix.view(), ExactActivations(7, 64), RandomFloats(37, 1));
  }
}

TEST_P(ProductTest, MatchesTheDefinitionAcrossChunksAndPasses) {
  for (const int bits : {4, 8}) {
    ExpectProduct(MakeMatrix({{bits}, 17, 2100}), ExactActivations(9, 2100));
    ExpectProduct(MakeMatrix({{bits}, 17, 64}), ExactActivations(301, 64));
  }
}

TEST_P(ProductTest, DoesNotSaturateAtTheExtremes) {
  for (const QuantizedFormat& format : AllFormats()) {
    const int top = (1 << format.bits) - 1;
    for (const int code : {0, top}) {
      const TestMatrix matrix = MakeMatrix({format, 16, 64}, code, top - code);
      for (const float value : {-127.0f, 127.0f}) {
        for (const int rows : {1, 7}) ExpectProduct(matrix, std::vector<float>(rows * 64, value));
      }
    }
  }
}

TEST_P(ProductTest, RoundsActivationsToTheNearest) {
  // With one column in use, the bound is tight: half a step of the block's scale.
  TestMatrix matrix = MakeMatrix({{8}, 16, 2}, 255);
  for (int trial = 0; trial < 200; ++trial) {
    ExpectProduct(matrix, {3.0f, RandomFloats(1, 3)[0]}, 3.0 / 127 / 2 / 2);
  }
}

TEST_P(ProductTest, LeavesFloatActivationsUnrounded) {
  for (const int bits : {4, 8}) {
    const TestMatrix matrix = MakeMatrix({{.bits = bits, .float_activations = true}, 40, 70});
    ExpectProduct(matrix, RandomFloats(19 * 70, 3));
  }
}

TEST_P(ProductTest, AppliesTheMatrixsFactor) {
  for (const QuantizedFormat& format : AllFormats()) {
    TestMatrix matrix = MakeMatrix({format, 20, 70});
    matrix.factor = 0x1p-40f;
    for (const int rows : {1, 13}) ExpectProduct(matrix, ExactActivations(rows, 70));
  }
}

TEST_P(ProductTest, GivesARowTheSameBitsInAnyBatch) {
  constexpr int kColumns = 1000;
  for (const QuantizedFormat& format : AllFormats()) {
    const TestMatrix matrix = MakeMatrix({format, 16, kColumns});
    const std::vector<float> x = RandomFloats(23 * kColumns, 5);
    const std::vector<float> together = Multiply(matrix, x);
    for (const int rows : {1, 2, 3, 4, 5, 6, 9}) {
      const int first = Uniform(0, 23 - rows);
      const auto alone = Multiply(matrix, std::span(x).subspan(first * kColumns, rows * kColumns));
      ASSERT_EQ(std::memcmp(alone.data(), &together[first * 16], alone.size() * sizeof(float)), 0);
    }
  }
}

TEST_P(ProductTest, KeepsZerosAndPassesOnWhatIsNotFinite) {
  const TestMatrix matrix = MakeMatrix({{4}, 16, 64});
  std::vector<float> x(3 * 64);
  x[64 + 5] = std::numeric_limits<float>::quiet_NaN();
  x[128 + 40] = std::numeric_limits<float>::infinity();
  const std::vector<float> out = Multiply(matrix, x);
  for (int n = 0; n < 16; ++n) {
    EXPECT_EQ(out[n], 0);
    EXPECT_FALSE(std::isfinite(out[16 + n]));
    EXPECT_FALSE(std::isfinite(out[32 + n]));
  }
}

TEST_P(ProductTest, ReadsBackARow) {
  for (const QuantizedFormat& format : AllFormats()) {
    const TestMatrix matrix = MakeMatrix({format, 20, 70});
    std::vector<float> row(70);
    matrix.view().ReadRow(18, row.data());
    for (int k = 0; k < 70; ++k) ASSERT_EQ(row[k], matrix.weights[18 * 70 + k]);
  }
}

HEARTH_FOR_EACH_KERNEL_SET(ProductTest);

}  // namespace
}  // namespace hearth
