#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "tests/engine/kernels/multiply.h"
#include "tests/engine/kernels/sets_under_test.h"

namespace hearth {
namespace {

// An entry of Sylvester's Hadamard matrix.
int Hadamard(int row, int column) { return std::popcount(0u + (row & column)) % 2 == 0 ? 1 : -1; }

// A rotated matrix, beside what it stands for.
struct RotatedMatrix {
  PanelLayout layout;
  Buffer bytes;
  std::vector<int> group_ends;
  std::vector<double> factors;
  std::vector<std::vector<double>> rotated;  // For each row: level * scale.

  QuantizedMatrix view() const { return {layout, bytes.data()}; }

  std::vector<double> Rotate(std::vector<double> row) const {
    row.resize(group_ends.back());
    std::vector<double> out(row.size());
    for (int start = 0; const int end : group_ends) {
      for (int i = 0; i < end - start; ++i) {
        for (int j = 0; j < end - start; ++j) out[start + i] += Hadamard(i, j) * row[start + j];
      }
      start = end;
    }
    return out;
  }
};

class RotatedProductTest : public KernelTest {
 protected:
  // A code of -1 stands for random ones.
  RotatedMatrix MakeMatrix(int bits, int rows, int columns, int fixed_code = -1) {
    const PanelLayout layout{QuantizedFormat::Rotated(bits), rows, columns};
    RotatedMatrix matrix{layout, *Buffer::Allocate(layout.bytes())};
    const int padded = RoundUp(columns, 64);
    for (int end = 0; const int size : {256, 128, 64}) {
      while (end + size <= padded) matrix.group_ends.push_back(end += size);
    }
    std::byte* data = matrix.bytes.data();
    for (int column = 0; column < padded; ++column) {
      const float factor = std::ldexp(Uniform(0, 1) == 0 ? -1.0f : 1.0f, Uniform(-2, 2));
      reinterpret_cast<float*>(data + layout.factors_offset())[column] = factor;
      matrix.factors.push_back(factor);
    }
    for (int row = 0; row < rows; ++row) {
      std::vector<double>& rotated = matrix.rotated.emplace_back();
      for (int group = 0, column = 0; column < padded; ++group) {
        const float scale = static_cast<float>(Uniform(-200, 200)) * 0x1p-16f;
        reinterpret_cast<uint16_t*>(data + layout.scales_offset())[layout.ScaleIndex(row, group)] =
            FloatToBfloat(scale);
        for (; column < matrix.group_ends[group]; ++column) {
          const int code = fixed_code >= 0 ? fixed_code : Uniform(0, (1 << bits) - 1);
          data[layout.CodeOffset(row, column)] |=
              static_cast<std::byte>(code << layout.CodeShift(column));
          rotated.push_back((bits == 4 ? kLevels[code] : code - 128) * double{scale});
        }
      }
    }
    return matrix;
  }

  // Rows whose rotations are given by `value(column)`. The matrix must have no padding.
  template <class Function>
  std::vector<float> RowsThatRotateTo(const RotatedMatrix& matrix, int rows, Function value) {
    std::vector<float> x;
    for (int row = 0; row < rows; ++row) {
      std::vector<double> rotated(matrix.layout.columns);
      for (int column = 0; column < matrix.layout.columns; ++column)
        rotated[column] = value(column);
      rotated = matrix.Rotate(rotated);
      for (size_t column = 0; column < rotated.size(); ++column)
        x.push_back(static_cast<float>(rotated[column] / matrix.factors[column]));
    }
    return x;
  }

  // Rounding may move a rotated activation by `slack` times the largest in its group.
  void ExpectProduct(const RotatedMatrix& matrix, const std::vector<float>& x, double slack) {
    const PanelLayout& layout = matrix.layout;
    const std::vector<float> out = MultiplyQuantized(GetParam(), matrix.view(), x);
    for (size_t row = 0; row < x.size() / layout.columns; ++row) {
      std::vector<double> input(layout.columns);
      for (int k = 0; k < layout.columns; ++k)
        input[k] = x[row * layout.columns + k] * matrix.factors[k];
      input = matrix.Rotate(input);
      for (int n = 0; n < layout.rows; ++n) {
        double expected = 0, bound = 0;
        for (int start = 0; const int end : matrix.group_ends) {
          double largest = 0, weights = 0;
          for (; start < end; ++start) {
            expected += matrix.rotated[n][start] * input[start];
            largest = std::max(largest, std::abs(input[start]));
            weights += std::abs(matrix.rotated[n][start]);
          }
          bound += largest * weights * (slack + kRoundoff * (layout.groups() + 4));
        }
        ASSERT_NEAR(out[row * layout.panels() * kPanelRows + n], expected, bound)
            << layout.format.bits << " bits, " << layout.rows << " by " << layout.columns
            << ", row " << row << ", output " << n;
      }
    }
  }
};

// Activations that 8 bits hold exactly leave only float rounding to allow for.
TEST_P(RotatedProductTest, MatchesTheDefinition) {
  const auto exact = [&](int column) { return column % 64 == 9 ? -127 : Uniform(-45, 45); };
  for (const int bits : {4, 8}) {
    for (const int columns : {64, 192, 704}) {
      const RotatedMatrix matrix = MakeMatrix(bits, Uniform(1, 150), columns);
      for (const int rows : {1, 2, 3, 5, 7, 12, 13})
        ExpectProduct(matrix, RowsThatRotateTo(matrix, rows, exact), 0);
    }
    const RotatedMatrix matrix = MakeMatrix(bits, 17, 64);
    ExpectProduct(matrix, RowsThatRotateTo(matrix, 301, exact), 0);
  }
}

TEST_P(RotatedProductTest, PadsTheColumns) {
  for (const int bits : {4, 8}) {
    for (const int columns : {1, 65, 300}) {
      for (const int rows : {1, 13})
        ExpectProduct(MakeMatrix(bits, 20, columns), RandomFloats(rows * columns, 3), 0.5 / 47);
    }
  }
}

// At 4 bits, equal magnitudes are rounded to 48 steps, so that a 16-bit sum holds their products.
TEST_P(RotatedProductTest, DoesNotOverflowAtTheExtremes) {
  for (const int bits : {4, 8}) {
    for (const int code : {0, (1 << bits) - 1}) {
      const RotatedMatrix matrix = MakeMatrix(bits, 16, 256, code);
      for (const int value : {-127, -49, 48, 50, 127}) {
        const auto nearly_flat = [&](int column) { return column == 3 ? 127 : value; };
        for (const int rows : {1, 13})
          ExpectProduct(matrix, RowsThatRotateTo(matrix, rows, nearly_flat),
                        bits == 4 ? 0.5 / 47 : 0);
      }
    }
  }
}

TEST_P(RotatedProductTest, GivesARowTheSameBitsInAnyBatch) {
  constexpr int kColumns = 1000, kRows = 29;
  for (const int bits : {4, 8}) {
    const RotatedMatrix matrix = MakeMatrix(bits, 80, kColumns);
    const std::vector<float> x = RandomFloats(kRows * kColumns, 5);
    const std::vector<float> together = MultiplyQuantized(GetParam(), matrix.view(), x);
    for (int rows = 1; rows <= 14; ++rows) {
      const int first = Uniform(0, kRows - rows);
      const auto alone = MultiplyQuantized(GetParam(), matrix.view(),
                                           std::span(x).subspan(first * kColumns, rows * kColumns));
      ASSERT_EQ(std::memcmp(alone.data(), &together[first * 80], alone.size() * sizeof(float)), 0);
    }
  }
}

TEST_P(RotatedProductTest, KeepsZerosAndPassesOnWhatIsNotFinite) {
  std::vector<float> x(3 * 64);
  x[64 + 5] = std::numeric_limits<float>::quiet_NaN();
  x[128 + 40] = std::numeric_limits<float>::infinity();
  for (const int bits : {4, 8}) {
    const std::vector<float> out =
        MultiplyQuantized(GetParam(), MakeMatrix(bits, 16, 64).view(), x);
    for (int n = 0; n < 16; ++n) {
      EXPECT_EQ(out[n], 0);
      EXPECT_FALSE(std::isfinite(out[16 + n]));
      EXPECT_FALSE(std::isfinite(out[32 + n]));
    }
  }
}

TEST_P(RotatedProductTest, ReadsBackARow) {
  for (const int bits : {4, 8}) {
    const RotatedMatrix matrix = MakeMatrix(bits, 20, 400);
    std::vector<float> row(400);
    matrix.view().ReadRow(18, row.data());
    const std::vector<double> expected = matrix.Rotate(matrix.rotated[18]);
    for (int k = 0; k < 400; ++k) ASSERT_EQ(row[k], expected[k] * matrix.factors[k]);
  }
}

TEST_P(RotatedProductTest, AddsABias) {
  for (const int outputs : {5, 83}) {
    const RotatedMatrix matrix = MakeMatrix(8, outputs, 64);
    for (const int rows : {1, 25})
      ExpectBiasIsAdded(GetParam(), matrix.view(), RandomFloats(rows * 64, 1),
                        RandomFloats(outputs, 1));
  }
}

HEARTH_FOR_EACH_KERNEL_SET(RotatedProductTest);

}  // namespace
}  // namespace hearth
