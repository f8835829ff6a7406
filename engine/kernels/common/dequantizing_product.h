// Products of float activations and a quantized matrix, whose weights are dequantized in registers.
//
// A dequantized weight is exact, and an output sums its columns in order, so tiling cannot change a
// bit.
#pragma once

#include "engine/kernels/common/product_bias.h"
#include "engine/kernels/common/vector.h"
#include "engine/kernels/kernel_set.h"

namespace hearth::kernels {

template <class Simd, int kBits>
class DequantizingProduct {
 public:
  static ProductKernels Kernels() {
    return {RowBytes, CopyRow, MultiplyAndAddBias<Simd, Multiply>};
  }

 private:
  using Float = typename Simd::Float;
  using Int = typename Simd::Int;
  using Word = typename Simd::Word;
  static constexpr int kLanes = Simd::kLanes;
  static constexpr int kVectors = kPanelRows / kLanes;
  // As many sums as leave registers for a column's weights and an input.
  static constexpr int kTileRows = std::min(8, (Simd::kRegisters - 6) / kVectors);
  // A line of a panel has a 32-bit word for each row, which holds the codes of this many columns.
  static constexpr int kLineColumns = 32 / kBits;
  static constexpr int kLineBytes = kPanelRows * 4;
  static constexpr int kPrefetchBytes = 2048;

  // A weight is code * scale + offset.
  struct Group {
    Float scale[kVectors];
    Float offset[kVectors];
  };

  HEARTH_INLINE static size_t RowFloats(int columns) { return RoundUp(columns, kBlockColumns); }

  static size_t RowBytes(const PanelLayout& layout) {
    return RowFloats(layout.columns) * sizeof(float);
  }

  static void CopyRow(const QuantizedMatrix& matrix, const float* input, int row, int /*rows*/,
                      std::byte* activations) {
    const int columns = matrix.layout.columns;
    float* out = reinterpret_cast<float*>(activations) + row * RowFloats(columns);
    std::memcpy(out, input, columns * sizeof(float));
    std::memset(out + columns, 0, (RowFloats(columns) - columns) * sizeof(float));
  }

  HEARTH_INLINE static Group ReadGroup(const QuantizedMatrix& matrix, size_t index) {
    Group group;
    HEARTH_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      auto zero = Splat<Float>(static_cast<float>(1 << (kBits - 1)));
      if (matrix.layout.format.zero_points) {
        zero =
            Simd::LoadBytes(reinterpret_cast<const int8_t*>(matrix.zeros()) + index + v * kLanes);
        zero = zero < 0.0f ? zero + 256.0f : zero;
      }
      group.scale[v] = Simd::LoadHalves(matrix.scales() + index + v * kLanes);
      group.offset[v] = -zero * group.scale[v];
    }
    return group;
  }

  template <int kRows>
  HEARTH_INLINE static void AddLine(const uint8_t* line, const Group& group, const float* input,
                                    size_t input_stride, Float (&sums)[kRows][kVectors]) {
    HEARTH_UNROLL
    for (int column = 0; column < kLineColumns; ++column) {
      const int shift = column % 4 * 8 + column / 4 * 4;
      Float weights[kVectors];
      HEARTH_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Word codes = Load<Word>(line + v * sizeof(Word)) >> shift & ((1u << kBits) - 1);
        weights[v] = Simd::Fma(__builtin_convertvector(As<Int>(codes), Float), group.scale[v],
                               group.offset[v]);
      }
      HEARTH_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto x = Splat<Float>(input[row * input_stride + column]);
        HEARTH_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[row][v] = Simd::Fma(x, weights[v], sums[row][v]);
      }
    }
  }

  template <int kRows>
  [[gnu::noinline]] static void MultiplyPanel(const QuantizedMatrix& matrix, int panel,
                                              const float* input, float* out, size_t stride) {
    const PanelLayout& layout = matrix.layout;
    const uint8_t* line = matrix.codes() + panel * layout.panel_code_bytes();
    const size_t input_stride = RowFloats(layout.columns);
    const int columns = layout.padded_columns();
    Float sums[kRows][kVectors] = {};
    size_t scales = panel * layout.panel_scales();
    for (int column = 0; column < columns; scales += kPanelRows) {
      const Group group = ReadGroup(matrix, scales);
      const int end = Min(column + layout.format.group, columns);
      for (; column < end; column += kLineColumns, line += kLineBytes) {
        __builtin_prefetch(line + kPrefetchBytes);
        AddLine(line, group, input + column, input_stride, sums);
      }
    }
    HEARTH_UNROLL
    for (int row = 0; row < kRows; ++row) {
      HEARTH_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        Store(sums[row][v] * matrix.factor, out + row * stride + panel * kPanelRows + v * kLanes);
      }
    }
  }

  static void Multiply(const QuantizedMatrix& matrix, int first, int end,
                       const std::byte* activations, int rows, float* out, size_t stride) {
    const PanelLayout& layout = matrix.layout;
    const auto* input = reinterpret_cast<const float*>(activations);
    for (int pair = first; pair < end; ++pair) {
      for (int panel = pair; panel < layout.panels(); panel += layout.pairs()) {
        for (int row = 0; row < rows; row += kTileRows) {
          WithConstant<kTileRows>(Min(kTileRows, rows - row), [&](auto tile) {
            MultiplyPanel<tile>(matrix, panel, input + row * RowFloats(layout.columns),
                                out + row * stride, stride);
          });
        }
      }
    }
  }
};

}  // namespace hearth::kernels
