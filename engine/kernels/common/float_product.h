// Float products. An output sums each chunk of columns in order, and then the chunks, so tiling
// cannot change a bit.
#pragma once

#include "engine/kernels/common/vector.h"
#include "engine/kernels/kernel_set.h"

namespace hearth::kernels {

template <class Simd>
class FloatProduct {
 public:
  static void Multiply(const FloatTile& tile) {
    alignas(kCacheLineBytes) Totals totals[kFloatTileRows];
    std::memset(totals, 0, tile.row_count * sizeof(Totals));
    const int panels = CeilDiv(tile.outputs, kPanelRows);
    for (int panel = 0; panel < panels; panel += kPanels) {
      WithConstant<kPanels>(Min(kPanels, panels - panel), [&](auto width) {
        if (tile.offsets != nullptr) return MultiplyPanels<width, true>(tile, panel, totals);
        MultiplyPanels<width, false>(tile, panel, totals);
      });
    }
    StoreTotals(tile, totals);
  }

 private:
  using Float = typename Simd::Float;
  using Totals = float[kFloatTileOutputs];

  static constexpr int kLanes = Simd::kLanes;
  static constexpr int kPanelVectors = kPanelRows / kLanes;
  // As many sums as leave registers for a column's weights and an input.
  static constexpr int kPanels = kPanelVectors == 1 ? 4 : 1;
  static constexpr int kRows = (Simd::kRegisters - 2) / (kPanels * kPanelVectors) - 1;
  // Columns whose weights stay in the L1 cache while the rows pass.
  static constexpr int kChunk = 384 / kPanels;

  // Also asks for `ahead_step` floats of each panel's next chunk with each column.
  template <int kCount, int kWidth, bool kGathers>
  [[gnu::noinline]] static void MultiplyChunk(const FloatTile& tile, int row, int panel, int first,
                                              int end, int ahead, int ahead_step, Totals* totals) {
    constexpr int kVectors = kWidth * kPanelVectors;
    const size_t panel_floats = size_t{kPanelRows} * tile.depth;
    const float* weights = tile.panels + panel * panel_floats + size_t{kPanelRows} * first;
    const float* next = weights + (end - first) * kPanelRows + ahead;
    const float* inputs[kCount];
    HEARTH_UNROLL
    for (int r = 0; r < kCount; ++r) inputs[r] = tile.rows[row + r];
    Float sums[kCount][kVectors] = {};
    for (ptrdiff_t column = first; column < end; ++column, weights += kPanelRows) {
      const ptrdiff_t at = kGathers ? tile.offsets[column] : column;
      Float factors[kVectors];
      HEARTH_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        factors[v] =
            Load<Float>(weights + v / kPanelVectors * panel_floats + v % kPanelVectors * kLanes);
      }
      HEARTH_UNROLL
      for (int p = 0; p < kWidth; ++p) __builtin_prefetch(next + p * panel_floats, 0, 2);
      next += ahead_step;
      HEARTH_UNROLL
      for (int r = 0; r < kCount; ++r) {
        const auto x = Splat<Float>(inputs[r][at]);
        HEARTH_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[r][v] = Simd::Fma(x, factors[v], sums[r][v]);
      }
    }
    HEARTH_UNROLL
    for (int r = 0; r < kCount; ++r) {
      HEARTH_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        float* total = totals[row + r] + panel * kPanelRows + v * kLanes;
        Store(Load<Float>(total) + sums[r][v], total);
      }
    }
  }

  template <int kWidth, bool kGathers>
  static void MultiplyPanels(const FloatTile& tile, int panel, Totals* totals) {
    const int passes = CeilDiv(tile.row_count, kRows);
    const int ahead_step = CeilDiv(kPanelRows, passes);
    for (int first = 0; first < tile.depth; first += kChunk) {
      const int end = Min(first + kChunk, tile.depth);
      for (int pass = 0, row = 0; pass < passes; ++pass) {
        // Evenly, since a last pass of one row would wait for its own sums.
        const int count = (tile.row_count - row) / (passes - pass);
        WithConstant<kRows>(count, [&](auto rows) {
          MultiplyChunk<rows, kWidth, kGathers>(
              tile, row, panel, first, end, pass * (end - first) * ahead_step, ahead_step, totals);
        });
        row += count;
      }
    }
  }

  static void StoreTotals(const FloatTile& tile, Totals* totals) {
    const bool by_rows = tile.output_stride == 1;
    for (int row = 0; row < tile.row_count; ++row) {
      float* out = by_rows ? tile.out + row * tile.row_stride : totals[row];
      for (int at = 0; at < tile.outputs; at += kLanes) {
        auto y = Load<Float>(totals[row] + at);
        if (tile.bias != nullptr) y += LoadSome<Float>(tile.bias + at, tile.outputs - at);
        StoreSome(y, out + at, tile.outputs - at);
      }
    }
    if (by_rows) return;
    for (int output = 0; output < tile.outputs; ++output) {
      float* out = tile.out + output * tile.output_stride;
      for (int row = 0; row < tile.row_count; ++row) out[row] = totals[row][output];
    }
  }
};

}  // namespace hearth::kernels
