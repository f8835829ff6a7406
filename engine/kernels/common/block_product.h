// Products with a matrix that is not rotated: each block of columns has scales of its own.
//
// A block's integer sum is exact, and blocks are added in order, so tiling cannot change a bit.
#pragma once

#include <cstddef>

#include "engine/kernels/common/integer_sums.h"
#include "engine/kernels/common/product_bias.h"
#include "engine/kernels/common/vector.h"
#include "engine/kernels/kernel_set.h"

namespace hearth::kernels {

template <class Simd, class Dot, int kBits, int kBlock, bool kZeroPoints>
class BlockProduct {
 public:
  static ProductKernels Kernels() {
    return {RowBytes, Quantize, MultiplyAndAddBias<Simd, Multiply>};
  }

 private:
  using Float = typename Simd::Float;
  using Int = typename Simd::Int;
  using Word = typename Simd::Word;
  using Value = typename Dot::Value;

  static constexpr int kLanes = Simd::kLanes;
  static constexpr int kTile = Dot::kTileRows;
  static constexpr int kRegisters = kPanelRows / kLanes;
  static constexpr bool kWide = sizeof(Value) == 2;
  static constexpr int kSteps = kBlock * sizeof(Value) / 4;
  static constexpr int kBlockBytes = kPanelRows * kBlock * kBits / 8;
  static constexpr float kZero = 1 << (kBits - 1);
  static constexpr bool kCentered = kBits == 8 && Dot::kSignedCodes;
  // How far ahead weights are prefetched: enough to cover memory latency at full bandwidth.
  static constexpr int kPrefetchBytes = 2048;
  // Where a panel is one register, a pass takes a pair, so that each broadcast serves two products.
  static constexpr int kPassPanels = kRegisters == 1 ? 2 : 1;
  // Rows that share one unpacking of the weights; their totals take 8 KiB of the L1 cache a panel.
  static constexpr int kUnpackedPassRows = 132 / kTile * kTile;

  // A block of one activation row. Blocks are laid out as [tile][block][row of the tile].
  struct Input {
    Value values[kBlock];
    float scale;
    float offset;  // -kZero * sum(values) * scale: the correction for the default zero point.
  };

  // A block of a panel, as stored in the package.
  struct Packed {
    static constexpr int kWidth = kRegisters;
    const uint8_t* codes;
    const Half* scales;
    const uint8_t* zeros;

    HEARTH_INLINE Word Codes(int step, int index) const {
      return StepCodes<Simd, Value, kBits>(
          codes, step, index, [](typename Simd::Byte bytes) __attribute__((always_inline)) {
            return kCentered ? bytes ^ 0x80 : bytes;
          });
    }
    HEARTH_INLINE Float Scale(int index) const { return Simd::LoadHalves(scales + index * kLanes); }
    // What `Input::offset` is to be multiplied by.
    HEARTH_INLINE Float Zero(int index) const {
      Float zero = Simd::LoadBytes(reinterpret_cast<const int8_t*>(zeros) + index * kLanes);
      zero = (zero < 0.0f ? zero + 256.0f : zero) * (1 / kZero);
      return kCentered ? zero - 1.0f : zero;
    }
  };

  // The same block of each panel in a pass, unpacked for reuse by many rows.
  struct Unpacked {
    static constexpr int kWidth = kPassPanels * kRegisters;
    Word codes[kSteps][kWidth];
    Float factors[kZeroPoints ? 2 : 1][kWidth];

    HEARTH_INLINE void Fill(int panel, const Packed& packed) {
      HEARTH_UNROLL
      for (int index = 0; index < kRegisters; ++index) {
        const int place = panel * kRegisters + index;
        HEARTH_UNROLL
        for (int step = 0; step < kSteps; ++step) codes[step][place] = packed.Codes(step, index);
        HEARTH_UNROLL
        for (int step = 0; step < kSteps; step += 2)
          ReorderForSquares<Dot>(codes[step][place], codes[step + 1][place]);
        factors[0][place] = packed.Scale(index);
        if constexpr (kZeroPoints) factors[1][place] = packed.Zero(index);
      }
    }
    HEARTH_INLINE Word Codes(int step, int index) const { return codes[step][index]; }
    HEARTH_INLINE Float Scale(int index) const { return factors[0][index]; }
    HEARTH_INLINE Float Zero(int index) const { return factors[kZeroPoints ? 1 : 0][index]; }
  };

  // Unpacked blocks that stay in the L1 cache beside the totals and the passing activations.
  static constexpr int kChunkBlocks = 13 * 1024 / sizeof(Unpacked);

  struct Panel {
    HEARTH_INLINE Panel(const QuantizedMatrix& matrix, int index)
        : first{matrix.codes() + index * matrix.layout.panel_code_bytes(),
                matrix.scales() + index * matrix.layout.panel_scales(),
                kZeroPoints ? matrix.zeros() + index * matrix.layout.panel_scales() : nullptr},
          blocks(matrix.layout.blocks()),
          group_shift(__builtin_ctz(matrix.layout.format.group / kBlock)) {}

    HEARTH_INLINE Packed operator[](int block) const {
      const int scale = (block >> group_shift) * kPanelRows;
      return {first.codes + block * kBlockBytes, first.scales + scale,
              kZeroPoints ? first.zeros + scale : nullptr};
    }

    Packed first;
    int blocks;
    int group_shift;
  };

  using Totals = Float[Unpacked::kWidth];

  static size_t RowBytes(const PanelLayout& layout) { return layout.blocks() * sizeof(Input); }

  static void Quantize(const QuantizedMatrix& matrix, const float* input, int row, int rows,
                       std::byte* activations) {
    const int columns = matrix.layout.columns;
    constexpr int kVectors = kBlock / kLanes;
    const int blocks = CeilDiv(columns, kBlock);
    const int first_row = row / kTile * kTile;
    const int tile_rows = Min(kTile, rows - first_row);
    Input* out = reinterpret_cast<Input*>(activations) + first_row * blocks + row % kTile;
    for (int column = 0; column < columns; column += kBlock, out += tile_rows) {
      Float x[kVectors];
      Int largest{};
      HEARTH_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        x[v] = LoadSome<Float>(input + column + v * kLanes, columns - column - v * kLanes);
        largest = Max(largest, MagnitudeBits<Simd>(x[v]));
      }
      const auto magnitude = As<float>(MaxLanes(largest));
      // Below this, the inverse would overflow.
      const float inverse = magnitude > 1e-35f ? 127 / magnitude : 0;
      int32_t rounded[kBlock];
      Word sum{};
      HEARTH_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Int integers = RoundToInt<Simd>(x[v] * inverse);
        Store(integers, rounded + v * kLanes);
        sum += As<Word>(integers);
      }
      StoreValues(rounded, kBlock, out->values);
      out->scale = magnitude * (1.0f / 127);
      out->offset = -kZero * static_cast<float>(static_cast<int32_t>(SumLanes(sum))) * out->scale;
    }
  }

  template <int kRows, class Weights>
  HEARTH_INLINE static void MultiplyBlock(const Weights& weights, const Input* input,
                                          Float (*totals)[Weights::kWidth]) {
    constexpr int kWidth = Weights::kWidth;
    IntegerSums<Simd, Dot, kRows, kWidth, std::is_same_v<Weights, Unpacked>> sums;
    sums.template Add<kSteps, true>(
        weights, [&](int row) __attribute__((always_inline)) { return input[row].values; });
    Float scales[kWidth];
    HEARTH_UNROLL
    for (int index = 0; index < kWidth; ++index) scales[index] = weights.Scale(index);
    HEARTH_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const auto scale = Splat<Float>(input[row].scale);
      const auto offset = Splat<Float>(kCentered && !kZeroPoints ? 0.0f : input[row].offset);
      HEARTH_UNROLL
      for (int index = 0; index < kWidth; ++index) {
        const Float sum = __builtin_convertvector(sums.Get(row, index), Float);
        const Float dot =
            Simd::Fma(sum, scale, kZeroPoints ? offset * weights.Zero(index) : offset);
        totals[row][index] = Simd::Fma(dot, scales[index], totals[row][index]);
      }
    }
  }

  HEARTH_INLINE static void Prefetch(const Packed& block) {
    HEARTH_UNROLL
    for (int at = 0; at < kBlockBytes; at += kCacheLineBytes) {
      __builtin_prefetch(block.codes + kPrefetchBytes + at);
    }
    __builtin_prefetch(block.scales + kPrefetchBytes / kBlockBytes * kPanelRows);
  }

  template <int kWidth>
  HEARTH_INLINE static void StoreRows(const Float (*totals)[kWidth], int panel, int rows,
                                      float factor, float* out, size_t stride) {
    for (int row = 0; row < rows; ++row) {
      HEARTH_UNROLL
      for (int index = 0; index < kRegisters; ++index) {
        Store(totals[row][panel * kRegisters + index] * factor,
              out + row * stride + index * kLanes);
      }
    }
  }

  // Multiplies one tile of rows straight from the package; memory-bound. `out` points at the first
  // element of the whole output.
  template <int kRows>
  [[gnu::noinline]] static void Stream(const QuantizedMatrix& matrix, int first, int second,
                                       const Input* input, float* out, size_t stride) {
    const Panel panels[] = {{matrix, first}, {matrix, second}};
    Float totals[2][kRows][kRegisters] = {};
    for (int block = 0; block < panels[0].blocks; ++block, input += kRows) {
      HEARTH_UNROLL
      for (int which = 0; which < 2; ++which) {
        Prefetch(panels[which][block]);
        MultiplyBlock<kRows>(panels[which][block], input, totals[which]);
        // Without this barrier, the compiler keeps the activations for the second panel and spills
        // them.
        if constexpr (kRows > 1 || kWide) asm volatile("" : "+r"(input));
      }
    }
    StoreRows(totals[0], 0, kRows, matrix.factor, out + first * kPanelRows, stride);
    StoreRows(totals[1], 0, kRows, matrix.factor, out + second * kPanelRows, stride);
  }

  // With each block, also prefetches `ahead_step` bytes of each panel's next chunk. Prefetching a
  // chunk all at once would stall the core instead of overlapping with its arithmetic.
  template <int kRows>
  [[gnu::noinline]] static void MultiplyChunk(const Unpacked* chunk, int blocks, const Input* input,
                                              const uint8_t* ahead, int ahead_step,
                                              ptrdiff_t partner, Totals* totals) {
    for (int block = 0; block < blocks; ++block, input += kRows, ahead += ahead_step) {
      HEARTH_UNROLL
      for (int at = 0; at < kBlockBytes / 2; at += kCacheLineBytes) {
        __builtin_prefetch(ahead + at);
        if constexpr (kPassPanels == 2) __builtin_prefetch(ahead + partner + at);
      }
      MultiplyBlock<kRows>(chunk[block], input, totals);
    }
  }

  // Multiplies many rows, unpacking each block once for all of them; compute-bound. Uses the first
  // kPassPanels of `indices`. `out` points at the first element of the whole output.
  static void Pass(const QuantizedMatrix& matrix, const std::array<int, 2>& indices,
                   const Input* input, int rows, float* out, size_t stride) {
    const Panel panels[] = {{matrix, indices[0]}, {matrix, indices[1]}};
    const int all_blocks = panels[0].blocks;
    Totals totals[kUnpackedPassRows];
    std::memset(totals, 0, rows * sizeof(Totals));
    Unpacked chunk[kChunkBlocks];
    const int chunk_blocks = CeilDiv(all_blocks, CeilDiv(all_blocks, kChunkBlocks));
    const int ahead_step = CeilDiv(kBlockBytes, Max(2, CeilDiv(rows, kTile)));
    for (int first = 0; first < all_blocks; first += chunk_blocks) {
      const int blocks = Min(chunk_blocks, all_blocks - first);
      for (int block = 0; block < blocks; ++block) {
        HEARTH_UNROLL
        for (int which = 0; which < kPassPanels; ++which) {
          __builtin_prefetch(panels[which][first + block].scales + chunk_blocks * kPanelRows);
          chunk[block].Fill(which, panels[which][first + block]);
        }
      }
      const uint8_t* ahead = panels[0][first + blocks].codes;
      for (int row = 0; row < rows; row += kTile, ahead += blocks * ahead_step) {
        WithConstant<kTile>(Min(kTile, rows - row), [&](auto tile) {
          MultiplyChunk<tile>(chunk, blocks, input + row * all_blocks + first * tile, ahead,
                              ahead_step, panels[1].first.codes - panels[0].first.codes,
                              totals + row);
          // Here, the stores' cache misses hide behind the next tile's arithmetic.
          for (int which = 0; which < kPassPanels && first + blocks == all_blocks; ++which) {
            StoreRows(totals + row, which, tile, matrix.factor,
                      out + row * stride + indices[which] * kPanelRows, stride);
          }
        });
      }
    }
  }

  static void Multiply(const QuantizedMatrix& matrix, int first, int end,
                       const std::byte* activations, int rows, float* out, size_t stride) {
    const auto* input = reinterpret_cast<const Input*>(activations);
    const int pairs = matrix.layout.pairs();
    const int panels = matrix.layout.panels();
    // An unpaired last panel is its own partner.
    const auto partner = [=](int pair) { return pair + pairs < panels ? pair + pairs : pair; };
    if (rows <= kTile) {
      return WithConstant<kTile>(rows, [&](auto tile) {
        for (int pair = first; pair < end; ++pair) {
          Stream<tile>(matrix, pair, partner(pair), input, out, stride);
        }
      });
    }
    const int pass_rows = RoundUp(CeilDiv(rows, CeilDiv(rows, kUnpackedPassRows)), kTile);
    for (int row = 0; row < rows; row += pass_rows) {
      for (int half = 0; half < panels; half += kPassPanels * pairs) {
        for (int index = first + half; index < Min(end + half, panels); ++index) {
          Pass(matrix, {index, partner(index)}, input + row * matrix.layout.blocks(),
               Min(pass_rows, rows - row), out + row * stride, stride);
        }
      }
    }
  }
};

}  // namespace hearth::kernels
