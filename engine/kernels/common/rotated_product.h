// Products with a rotated matrix.
//
// A group's integer sum is exact, and groups are added in order, so tiling cannot change a bit.
#pragma once

#include <cstddef>

#include "engine/kernels/common/integer_sums.h"
#include "engine/kernels/common/product_bias.h"
#include "engine/kernels/common/rotated_input.h"
#include "engine/kernels/common/vector.h"
#include "engine/kernels/kernel_set.h"

namespace hearth::kernels {

template <class Simd, class Dot, int kBits>
class RotatedProduct {
 public:
  static ProductKernels Kernels() { return {RowBytes, Input::Quantize, Multiply}; }

 private:
  using Float = typename Simd::Float;
  using Int = typename Simd::Int;
  using Word = typename Simd::Word;
  using Byte = typename Simd::Byte;
  using Value = typename Dot::Value;
  using Input = RotatedInput<Simd, Dot, kBits>;

  static constexpr int kLanes = Simd::kLanes;
  static constexpr int kRegisters = kPanelRows / kLanes;
  static constexpr int kTile = Dot::kRotatedTileRows;
  // A slice is the columns of one round of the inner loop.
  static constexpr int kSliceColumns = 16;
  static constexpr int kSliceSteps = kSliceColumns * sizeof(Value) / 4;
  static constexpr int kColumnBytes = kPanelRows * kBits / 8;
  static constexpr int kSliceBytes = kSliceColumns * kColumnBytes;
  // How far ahead weights are prefetched: enough to cover memory latency at full bandwidth.
  static constexpr int kPrefetchBytes = 4096;
  // The panels that share each broadcast of activations. A pass's group takes at most 16 KiB of the
  // L1 cache once it is unpacked.
  static constexpr int kStreamPanels = kRegisters == 1 ? 2 : 1;
  static constexpr int kPassPanels = kRegisters == 1 ? 4 / sizeof(Value) : 1;
  static constexpr int kPassWidth = kPassPanels * kRegisters;
  // Rows that share one unpacking of the weights.
  static constexpr int kPassRows = 132 / kTile * kTile;

  static constexpr std::array<uint8_t, 16> kBiasedLevels = [] {
    std::array<uint8_t, 16> levels{};
    for (size_t code = 0; code < levels.size(); ++code) levels[code] = kLevels[code] + Input::kBias;
    return levels;
  }();

  HEARTH_INLINE static Byte Levels(Byte codes) {
    if constexpr (kBits == 8) {
      return Dot::kSignedCodes ? codes ^ 0x80 : codes;
    } else if constexpr (requires { Simd::Lookup(nullptr, codes); }) {
      return Simd::Lookup(kBiasedLevels.data(), codes);
    } else {
      // The levels lie on a few straight lines.
      auto levels = Splat<Byte>(kBiasedLevels[0]);
      HEARTH_UNROLL
      for (int code = 0; code < 15; ++code) {
        const auto bend = static_cast<uint8_t>(kLevels[code + 1] - kLevels[code] -
                                               (code > 0 ? kLevels[code] - kLevels[code - 1] : 0));
        const auto knee = Splat<Byte>(static_cast<uint8_t>(code));
        levels += (Max(codes, knee) - knee) * bend;
      }
      return levels;
    }
  }

  // The same columns of a few panels, as stored in the package.
  template <int kPanels>
  struct Packed {
    static constexpr int kWidth = kPanels * kRegisters;
    const uint8_t* codes[kPanels];

    HEARTH_INLINE Word Codes(int step, int index) const {
      return StepCodes<Simd, Value, kBits>(
          codes[index / kRegisters], step, index % kRegisters,
          [](Byte bytes) __attribute__((always_inline)) { return Levels(bytes); });
    }
    HEARTH_INLINE void Prefetch() const {
      HEARTH_UNROLL
      for (const uint8_t* panel : codes) {
        HEARTH_UNROLL
        for (int at = 0; at < kSliceBytes; at += kCacheLineBytes)
          __builtin_prefetch(panel + kPrefetchBytes + at);
      }
    }
    HEARTH_INLINE void NextSlice() {
      HEARTH_UNROLL
      for (const uint8_t*& panel : codes) panel += kSliceBytes;
    }
  };

  // The same for a pass, unpacked for reuse by many rows. With each slice, it prefetches two lines
  // of the weights that come next: prefetching them all at once would stall the core.
  struct Unpacked {
    static constexpr int kWidth = kPassWidth;
    const Word (*codes)[kWidth];
    const uint8_t* ahead;

    HEARTH_INLINE Word Codes(int step, int index) const { return codes[step][index]; }
    HEARTH_INLINE void Prefetch() const {
      __builtin_prefetch(ahead, 0, 2);
      __builtin_prefetch(ahead + kCacheLineBytes, 0, 2);
    }
    HEARTH_INLINE void NextSlice() {
      codes += kSliceSteps;
      ahead += 2 * kCacheLineBytes;
    }
  };

  static size_t RowBytes(const PanelLayout& layout) { return layout.groups() * sizeof(Input); }

  HEARTH_INLINE static void LoadScales(const QuantizedMatrix& matrix, size_t index, Float* scales) {
    __builtin_prefetch(matrix.scales() + index + 4 * kPanelRows);
    HEARTH_UNROLL
    for (int v = 0; v < kRegisters; ++v) {
      const auto bits = Load<typename Simd::Bfloat>(matrix.scales() + index + v * kLanes);
      scales[v] = As<Float>(__builtin_convertvector(bits, Word) << 16) * matrix.factor;
    }
  }

  // The integer sums over the group's columns from `first` up to `end`, `kSlices` slices a round.
  template <int kRows, int kSlices, class Weights>
  HEARTH_INLINE static auto Sum(Weights& weights, const Input* input, int first, int end) {
    IntegerSums<Simd, Dot, kRows, Weights::kWidth, std::is_same_v<Weights, Unpacked>> sums{};
    if constexpr (Input::kBias != 0) {
      HEARTH_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto start = Splat<Word>(input[row].starts[first / kRotatedBlockColumns]);
        HEARTH_UNROLL
        for (int index = 0; index < Weights::kWidth; ++index) sums.sums[row][index] = start;
      }
    }
    ptrdiff_t column = first;
    do {
      HEARTH_UNROLL
      for (int slice = 0; slice < kSlices; ++slice, column += kSliceColumns) {
        weights.Prefetch();
        sums.template Add<kSliceSteps, false>(
            weights, [&](int row)
                         __attribute__((always_inline)) { return input[row].values + column; });
        weights.NextSlice();
      }
    } while (column < end);
    return sums;
  }

  template <int kRows, class Weights>
  HEARTH_INLINE static void MultiplyGroup(Weights weights, const Float* scales, const Input* input,
                                          int columns, Float (*totals)[Weights::kWidth]) {
    constexpr int kWidth = Weights::kWidth;
    const auto finish = [&](const auto& sum_at) __attribute__((always_inline)) {
      HEARTH_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto scale = Splat<Float>(input[row].scale);
        HEARTH_UNROLL
        for (int index = 0; index < kWidth; ++index) {
          const Float sum = __builtin_convertvector(sum_at(row, index), Float);
          totals[row][index] = Simd::Fma(sum * scale, scales[index], totals[row][index]);
        }
      }
    };
    // Short sums must end with each block. A few sums do so too, since blocks can then overlap, and
    // so do those of 16-bit values, which GCC would spill around a loop.
    if constexpr (Dot::kShortSums || kRows * kWidth <= 4 || sizeof(Value) == 2) {
      Int wide[kRows][kWidth];
      HEARTH_UNROLL
      for (int row = 0; row < kRows; ++row) {
        HEARTH_UNROLL
        for (int index = 0; index < kWidth; ++index) wide[row][index] = Int{};
      }
      for (int first = 0; first < columns; first += kRotatedBlockColumns) {
        // Keeps them in memory, and the registers for the short sums.
        if constexpr (kRows * kWidth > 4) asm volatile("" : "+m"(wide));
        const auto sums = Sum<kRows, kRotatedBlockColumns / kSliceColumns>(
            weights, input, first, first + kRotatedBlockColumns);
        HEARTH_UNROLL
        for (int row = 0; row < kRows; ++row) {
          HEARTH_UNROLL
          for (int index = 0; index < kWidth; ++index) wide[row][index] += sums.Get(row, index);
        }
      }
      finish([&](int row, int index) __attribute__((always_inline)) { return wide[row][index]; });
    } else {
      const auto sums = Sum<kRows, 1>(weights, input, 0, columns);
      finish([&](int row, int index)
                 __attribute__((always_inline)) { return sums.Get(row, index); });
    }
  }

  template <int kWidth>
  HEARTH_INLINE static void StoreRows(const QuantizedMatrix& matrix, const Float (*totals)[kWidth],
                                      const int* panels, int rows, float* out, size_t stride) {
    int firsts[kWidth];
    Float biases[kWidth];
    HEARTH_UNROLL
    for (int index = 0; index < kWidth; ++index) {
      firsts[index] = panels[index / kRegisters] * kPanelRows + index % kRegisters * kLanes;
      biases[index] = matrix.bias != nullptr ? BiasesFrom<Simd>(matrix, firsts[index]) : Float{};
    }
    for (int row = 0; row < rows; ++row, out += stride) {
      HEARTH_UNROLL
      for (int index = 0; index < kWidth; ++index)
        Store(totals[row][index] + biases[index], out + firsts[index]);
    }
  }

  // Multiplies one tile of rows by two panels, straight from the package; memory-bound.
  template <int kRows>
  [[gnu::noinline]] static void Stream(const QuantizedMatrix& matrix, const int* panels,
                                       const Input* input, int all_rows, float* out,
                                       size_t stride) {
    constexpr int kTurns = 2 / kStreamPanels;
    const int columns = matrix.layout.padded_columns();
    const size_t panel_bytes = matrix.layout.panel_code_bytes();
    const size_t panel_scales = matrix.layout.panel_scales();
    Float totals[kTurns][kRows][kStreamPanels * kRegisters] = {};
    for (int start = 0, group = 0; start < columns; ++group, input += all_rows) {
      const int size = RotatedGroup(columns - start);
      for (int turn = 0; turn < kTurns; ++turn) {
        Packed<kStreamPanels> weights;
        Float scales[kStreamPanels * kRegisters];
        HEARTH_UNROLL
        for (int which = 0; which < kStreamPanels; ++which) {
          const int panel = panels[turn + which];
          weights.codes[which] = matrix.codes() + panel * panel_bytes + start * kColumnBytes;
          LoadScales(matrix, panel * panel_scales + group * kPanelRows,
                     scales + which * kRegisters);
        }
        MultiplyGroup<kRows>(weights, scales, input, size, totals[turn]);
      }
      start += size;
    }
    for (int turn = 0; turn < kTurns; ++turn)
      StoreRows(matrix, totals[turn], panels + turn, kRows, out, stride);
  }

  HEARTH_INLINE static void Unpack(Packed<kPassPanels> packed, int columns,
                                   Word (*codes)[kPassWidth]) {
    for (int column = 0; column < columns; column += kSliceColumns, packed.NextSlice()) {
      HEARTH_UNROLL
      for (int step = 0; step < kSliceSteps; step += 2, codes += 2) {
        HEARTH_UNROLL
        for (int index = 0; index < kPassWidth; ++index) {
          Word first = packed.Codes(step, index), second = packed.Codes(step + 1, index);
          ReorderForSquares<Dot>(first, second);
          codes[0][index] = first;
          codes[1][index] = second;
        }
      }
    }
  }

  template <int kRows>
  [[gnu::noinline]] static void MultiplyUnpacked(Unpacked weights, const Float* scales,
                                                 const Input* input, int columns,
                                                 Float (*totals)[kPassWidth]) {
    MultiplyGroup<kRows>(weights, scales, input, columns, totals);
  }

  // Multiplies `rows` of `all_rows` by kPassPanels panels, unpacking each group once for all of
  // them; compute-bound.
  static void Pass(const QuantizedMatrix& matrix, const int* panels, const Input* input, int rows,
                   int all_rows, float* out, size_t stride) {
    const int columns = matrix.layout.padded_columns();
    const size_t panel_bytes = matrix.layout.panel_code_bytes();
    const size_t panel_scales = matrix.layout.panel_scales();
    const int tiles = CeilDiv(rows, kTile);
    Float totals[kPassRows][kPassWidth];
    std::memset(totals, 0, rows * sizeof *totals);
    Word codes[kMaxGroup / kSliceColumns * kSliceSteps][kPassWidth];
    for (int start = 0, group = 0; start < columns; ++group, input += all_rows) {
      const int size = RotatedGroup(columns - start);
      Packed<kPassPanels> packed;
      Float scales[kPassWidth];
      HEARTH_UNROLL
      for (int which = 0; which < kPassPanels; ++which) {
        packed.codes[which] = matrix.codes() + panels[which] * panel_bytes + start * kColumnBytes;
        LoadScales(matrix, panels[which] * panel_scales + group * kPanelRows,
                   scales + which * kRegisters);
      }
      Unpack(packed, size, codes);
      start += size;
      // After its last group, a panel's place is taken by the one that starts the next pass.
      const size_t next =
          size * kColumnBytes + (start == columns && kPassPanels == 4 ? panel_bytes : 0);
      for (int tile = 0, row = 0; tile < tiles; ++tile) {
        // Rows are divided evenly, since a last tile of one row would stall on its own sums.
        const int count = (rows - row) / (tiles - tile);
        const int part = tile / kPassPanels % (kBits / 4);
        const uint8_t* ahead =
            packed.codes[tile % kPassPanels] + next + part * size * kColumnBytes / 2;
        WithConstant<kTile>(count, [&](auto height) {
          MultiplyUnpacked<height>({codes, ahead}, scales, input + row, size, totals + row);
        });
        // Here, the stores' cache misses hide behind the next tile's arithmetic.
        if (start == columns)
          StoreRows(matrix, totals + row, panels, count, out + row * stride, stride);
        row += count;
      }
    }
  }

  static void Multiply(const QuantizedMatrix& matrix, int first, int end,
                       const std::byte* activations, int rows, float* out, size_t stride) {
    // A pass pays only if it has a tile to prefetch each of its panels.
    constexpr int kStreamRows = kRegisters == 1 ? 10 : Dot::kTileRows;
    constexpr int kMostStreams = kRegisters == 1 ? 2 : 1;
    const auto* input = reinterpret_cast<const Input*>(activations);
    const int pairs = matrix.layout.pairs();
    // An unpaired last panel is its own partner.
    const auto partner = [&](int pair) {
      return pair + pairs < matrix.layout.panels() ? pair + pairs : pair;
    };
    if (rows <= kStreamRows * kMostStreams) {
      const int tile = CeilDiv(rows, CeilDiv(rows, kStreamRows));
      for (int pair = first; pair < end; ++pair) {
        const int panels[] = {pair, partner(pair)};
        for (int row = 0; row < rows; row += tile) {
          WithConstant<kStreamRows>(Min(tile, rows - row), [&](auto height) {
            Stream<height>(matrix, panels, input + row, rows, out + row * stride, stride);
          });
        }
      }
      return;
    }
    const int pass_rows = CeilDiv(rows, CeilDiv(rows, kPassRows));
    for (int row = 0; row < rows; row += pass_rows) {
      for (int side = 0; side < (kPassPanels == 1 ? 2 : 1); ++side) {
        for (int pair = first; pair < end; pair += CeilDiv(kPassPanels, 2)) {
          const int next = Min(pair + 1, end - 1);
          const int panels[] = {pair, partner(pair), next, partner(next)};
          Pass(matrix, panels + side, input + row, Min(pass_rows, rows - row), rows,
               out + row * stride, stride);
        }
      }
    }
  }
};

}  // namespace hearth::kernels
