#include "converter/quantize/symmetric_matrix.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace hearth {
namespace {

constexpr int kTile = kFloatTileOutputs;

// Rows that are factored together before the rest of the matrix is updated.
constexpr int kCholeskyRows = 2 * kTile;

}  // namespace

void SymmetricMatrix::AddOuterProducts(std::span<const float> rows, float weight, int first,
                                       const KernelSet& kernels, ThreadPool& threads) {
  const int depth = static_cast<int>(rows.size() / size_), tiles = (size_ - first) / kTile;
  // The transposed rows, in float panels. They serve as both operands.
  std::vector<float> panels(static_cast<size_t>(size_ - first) * depth);
  const auto column_at = [&](int column) {
    return &panels[static_cast<size_t>(column / kPanelRows) * depth * kPanelRows +
                   column % kPanelRows];
  };
  threads.For(tiles, [&](int tile, int /*thread*/) {
    for (size_t row = 0; row < static_cast<size_t>(depth); ++row) {
      for (int column = tile * kTile; column < (tile + 1) * kTile; column += kPanelRows) {
        std::copy_n(&rows[row * size_ + first + column], kPanelRows,
                    column_at(column) + row * kPanelRows);
      }
    }
  });
  std::vector<int64_t> offsets(depth);
  for (int64_t row = 0; row < depth; ++row) offsets[row] = row * kPanelRows;
  threads.For(tiles, [&](int tile, int /*thread*/) {
    std::array<const float*, kTile> inputs;
    for (int row = 0; row < kTile; ++row) inputs[row] = column_at(tile * kTile + row);
    std::array<std::array<float, kTile>, kTile> products;
    for (int other = tile; other < tiles; ++other) {
      kernels.multiply_floats({column_at(other * kTile), kTile, depth, inputs.data(), kTile,
                               offsets.data(), nullptr, products[0].data(), kTile, 1});
      for (int row = 0; row < kTile; ++row) {
        float* out = (*this)[first + tile * kTile + row] + first + other * kTile;
        for (int at = 0; at < kTile; ++at) out[at] += weight * products[row][at];
      }
    }
  });
}

void SymmetricMatrix::Transpose(bool keeps_upper, ThreadPool& threads) {
  threads.For(size_ / kPanelRows, [&](int band, int /*thread*/) {
    const int top = band * kPanelRows;
    for (int column = top; column < size_; ++column) {
      for (int row = top; row < std::min(column, top + kPanelRows); ++row) {
        float &upper = (*this)[row][column], &lower = (*this)[column][row];
        const float old = std::exchange(lower, upper);
        if (!keeps_upper) upper = old;
      }
    }
  });
}

void SymmetricMatrix::Transform(FunctionRef<void(std::span<float>)> transform,
                                ThreadPool& threads) {
  for (const bool is_first : {true, false}) {
    Transpose(is_first, threads);
    threads.For(size_, [&](int row, int /*thread*/) {
      transform({(*this)[row], static_cast<size_t>(size_)});
    });
  }
}

bool SymmetricMatrix::FactorByCholesky(const KernelSet& kernels, ThreadPool& threads) {
  for (int top = 0; top < size_; top += kCholeskyRows) {
    const int bottom = std::min(top + kCholeskyRows, size_);
    // Finishes the columns from `begin` up to `end` of a row, whose diagonal is finished.
    const auto eliminate = [&](int row, int begin, int end) {
      float* out = (*this)[row];
      for (int above = top; above < row; ++above) {
        const float* in = (*this)[above];
        const float factor = in[row];
        for (int at = begin; at < end; ++at) out[at] -= factor * in[at];
      }
      const float inverse = 1 / out[row];
      for (int at = begin; at < end; ++at) out[at] *= inverse;
    };
    for (int row = top; row < bottom; ++row) {
      float& diagonal = (*this)[row][row];
      for (int above = top; above < row; ++above)
        diagonal -= (*this)[above][row] * (*this)[above][row];
      if (!std::isnormal(diagonal) || diagonal < 0) return false;
      diagonal = std::sqrt(diagonal);
      eliminate(row, row + 1, bottom);
    }
    threads.For(CeilDiv(size_ - bottom, kCholeskyRows), [&](int task, int /*thread*/) {
      const int begin = bottom + task * kCholeskyRows;
      for (int row = top; row < bottom; ++row)
        eliminate(row, begin, std::min(begin + kCholeskyRows, size_));
    });
    AddOuterProducts({(*this)[top], static_cast<size_t>(bottom - top) * size_}, -1, bottom, kernels,
                     threads);
  }
  return true;
}

}  // namespace hearth
