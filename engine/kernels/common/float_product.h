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
  // Columns whose weights stay in the L1 cache while every row is multiplied. Wide instruction sets
  // need longer chunks to pay for adding up their many sums, and their L2 caches are fast enough.
  static constexpr int kChunk = kPanels == 1 ? 384 : 192;

  // Also prefetches the next chunk: for each column, a cache line from each of `kStreams` panels,
  // starting at `next`.
  template <int kCount, int kWidth, bool kGathers, int kStreams>
  [[gnu::noinline]] static void MultiplyChunk(const FloatTile& tile, int row, int panel, int first,
                                              int end, const float* next, Totals* totals) {
    constexpr int kVectors = kWidth * kPanelVectors;
    const size_t panel_floats = size_t{kPanelRows} * tile.depth;
    const float* weights = tile.panels + panel * panel_floats + size_t{kPanelRows} * first;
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
      for (int p = 0; p < kStreams; ++p) __builtin_prefetch(next + p * panel_floats, 0, 2);
      next += kPanelRows;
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
    for (int first = 0; first < tile.depth; first += kChunk) {
      const int end = Min(first + kChunk, tile.depth);
      for (int pass = 0, row = 0; pass < passes; ++pass) {
        // Rows are divided evenly, since a last pass of one row would stall on its own sums.
        const int count = (tile.row_count - row) / (passes - pass);
        // With enough passes, the first ones each prefetch one panel, and the rest prefetch lines
        // that are already cached.
        const int asked = passes < kWidth ? end : pass < kWidth ? pass * tile.depth + end : first;
        const float* next =
            tile.panels + (size_t{kPanelRows} * panel * tile.depth) + size_t{kPanelRows} * asked;
        WithConstant<kRows>(count, [&](auto rows) {
          if (!kGathers && passes < kWidth) {
            return MultiplyChunk<rows, kWidth, false, kWidth>(tile, row, panel, first, end, next,
                                                              totals);
          }
          MultiplyChunk<rows, kWidth, kGathers, 1>(tile, row, panel, first, end, next, totals);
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
    for (int output = 0; output < tile.outputs; output += 4) {
      for (int row = 0; row < tile.row_count; row += 4) StoreAcross(tile, totals, row, output);
    }
  }

  // Transposes a tile of four rows by four outputs, or a smaller one at an edge.
  HEARTH_INLINE static void StoreAcross(const FloatTile& tile, const Totals* totals, int row,
                                        int output) {
    using Quad = Vectors<16, 16>::Float;
    float* out = tile.out + output * tile.output_stride + row;
    if (row + 4 > tile.row_count || output + 4 > tile.outputs) {
      for (int i = 0; i < Min(4, tile.outputs - output); ++i, out += tile.output_stride) {
        for (int r = 0; r < Min(4, tile.row_count - row); ++r) out[r] = totals[row + r][output + i];
      }
      return;
    }
    Quad halves[2][2];
    HEARTH_UNROLL
    for (int pair = 0; pair < 2; ++pair) {
      const auto a = Load<Quad>(totals[row + 2 * pair] + output);
      const auto b = Load<Quad>(totals[row + 2 * pair + 1] + output);
      halves[0][pair] = __builtin_shufflevector(a, b, 0, 4, 1, 5);
      halves[1][pair] = __builtin_shufflevector(a, b, 2, 6, 3, 7);
    }
    HEARTH_UNROLL
    for (const auto& half : halves) {
      Store(__builtin_shufflevector(half[0], half[1], 0, 1, 4, 5), out);
      Store(__builtin_shufflevector(half[0], half[1], 2, 3, 6, 7), out + tile.output_stride);
      out += 2 * tile.output_stride;
    }
  }
};

}  // namespace hearth::kernels
