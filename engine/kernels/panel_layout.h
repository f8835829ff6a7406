// The memory layout of a quantized matrix, in the order in which every kernel set reads it.
//
// A weight is (code - zero) * scale, with one scale and zero for each `group` columns of a row.
// Rows are taken kPanelRows at a time, and both dimensions are padded. The planes follow each
// other:
//
//   codes   [panel][column / 4][row][4] bytes, so that a 32-bit lane holds four columns of one row
//           and no sum is horizontal. At 4 bits, [panel][column / 8][row][4]: columns 0 to 3 in
//           the low nibbles, 4 to 7 in the high ones.
//   scales  [panel][group][row] float16
//   zeros   [panel][group][row] bytes, if the format has them; else every zero is 2^(bits - 1)
//   residuals  [row][column / 4] bytes, if the format has them: 2 more bits for each weight, from
//           the low bits up, which add (residual - 1.5) / 4 to its code. Products skip them,
//           and read them afterwards only for the rows that matter.
//
// A *rotated* format has wider groups, so that a product's sums stay integers for longer. A group's
// weights are factors * Hadamard(level * scale), column by column. The transform is symmetric, so a
// product applies both to its input instead. That spreads each outlier over its group.
//
//   codes   as above. At 4 bits a code's level is in kLevels, and at 8 bits it is code - 128.
//   scales  [panel][group][row] bfloat16
//   factors [column] float32
//   residuals  as above, but they add (residual - 1.5) * kResidualStep to a level
#pragma once

#include <array>
#include <bit>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/base/half.h"
#include "engine/base/memory.h"

namespace hearth {

inline constexpr int kPanelRows = 16;

// Activations get a scale for each block of this many columns, or of the group if that is smaller.
inline constexpr int kBlockColumns = 32;

inline constexpr int kMinGroup = 16;
inline constexpr int kMaxGroup = 256;

// A rotated matrix's columns are padded to a multiple of this. Its groups have kMaxGroup columns,
// and those that remain make one of 128, one of 64, or both.
inline constexpr int kRotatedBlockColumns = 64;

// Rotated weights are normally distributed. These levels round them with 15% less squared error
// than even steps do, and are small enough for the CPUs that sum products in 16 bits.
inline constexpr int kLargestLevel = 21;
inline constexpr std::array<int8_t, 16> kLevels = {-21, -16, -13, -10, -7, -5, -3, -1,
                                                   1,   3,   5,   7,   9,  12, 16, 21};

inline constexpr float kResidualStep = 0.875f;

// The size of the rotated group that starts `left` columns before the padded end.
constexpr int RotatedGroup(int left) { return left >= 256 ? 256 : left >= 128 ? 128 : 64; }

// Applies the Hadamard transform, of entries 1 and -1, to each rotated group of a padded row.
void RotateGroups(std::span<float> row);

struct QuantizedFormat {
  int bits = 8;
  int group = kBlockColumns;
  bool zero_points = false;
  bool residuals = false;
  // Products keep their activations in float32, instead of rounding them to 8 bits. The layout is
  // the same.
  bool float_activations = false;
  bool rotated = false;

  static constexpr QuantizedFormat Rotated(int bits, bool residuals = false) {
    return {.bits = bits, .group = kMaxGroup, .residuals = residuals, .rotated = true};
  }

  constexpr bool valid() const {
    if (rotated) return *this == Rotated(4, residuals) || *this == Rotated(8);
    return (bits == 4 || bits == 8) && group >= kMinGroup && group <= kMaxGroup &&
           std::has_single_bit(static_cast<unsigned>(group)) &&
           (!residuals || (bits == 4 && group == kBlockColumns && !zero_points));
  }
  constexpr int default_zero() const { return 1 << (bits - 1); }
  constexpr int block() const {
    return rotated ? kRotatedBlockColumns : group < kBlockColumns ? group : kBlockColumns;
  }
  auto operator<=>(const QuantizedFormat&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct PanelLayout {
  QuantizedFormat format;
  int rows = 0;
  int columns = 0;

  constexpr int panels() const { return CeilDiv(rows, kPanelRows); }
  // Pair i is panel i and panel i + pairs(). A thread reads both at once, since two streams get a
  // tenth more memory bandwidth than one.
  constexpr int pairs() const { return CeilDiv(panels(), 2); }
  constexpr int groups() const {
    if (!format.rotated) return CeilDiv(columns, format.group);
    return blocks() / 4 + blocks() / 2 % 2 + blocks() % 2;
  }
  constexpr int blocks() const { return CeilDiv(columns, format.block()); }
  constexpr int padded_columns() const { return blocks() * format.block(); }

  constexpr size_t panel_code_bytes() const {
    return size_t{kPanelRows} * padded_columns() * format.bits / 8;
  }
  constexpr size_t panel_scales() const { return size_t{kPanelRows} * groups(); }

  constexpr size_t scales_offset() const { return panels() * panel_code_bytes(); }
  constexpr size_t zeros_offset() const {
    return scales_offset() + panels() * panel_scales() * sizeof(Half);
  }
  constexpr size_t factors_offset() const {
    return zeros_offset() + (format.zero_points ? panels() * panel_scales() : 0);
  }
  constexpr size_t residuals_offset() const {
    return factors_offset() + (format.rotated ? padded_columns() * sizeof(float) : 0);
  }
  constexpr size_t bytes() const { return ResidualOffset(format.residuals ? rows : 0, 0); }

  constexpr size_t ResidualOffset(int row, int column) const {
    return residuals_offset() + (static_cast<size_t>(row) * padded_columns() + column) / 4;
  }

  // The byte that holds a code, and the code's lowest bit in it.
  constexpr size_t CodeOffset(int row, int column) const {
    const size_t line = column * format.bits / 32;
    return row / kPanelRows * panel_code_bytes() + (line * kPanelRows + row % kPanelRows) * 4 +
           column % 4;
  }
  constexpr int CodeShift(int column) const { return format.bits == 4 ? column & 4 : 0; }

  // The index of a row's group among the scales, and among the zero points.
  constexpr size_t ScaleIndex(int row, int group) const {
    return row / kPanelRows * panel_scales() + group * kPanelRows + row % kPanelRows;
  }
};

struct QuantizedMatrix {
  PanelLayout layout;
  const std::byte* data = nullptr;
  // Multiplies every weight: a power of two that keeps the scales in float16's range.
  float factor = 1;
  const float* bias = nullptr;  // If not null, a product adds each row's entry to its result.

  const uint8_t* codes() const { return reinterpret_cast<const uint8_t*>(data); }
  const Half* scales() const {
    return reinterpret_cast<const Half*>(data + layout.scales_offset());
  }
  const uint8_t* zeros() const { return codes() + layout.zeros_offset(); }
  const float* column_factors() const {
    return reinterpret_cast<const float*>(data + layout.factors_offset());
  }

  // Writes `layout.columns` floats.
  void ReadRow(int row, float* out) const;

  // Writes the `layout.padded_columns()` floats that the codes are multiplied by, unrounded.
  void TransformInput(const float* input, float* out) const;

  // What the residuals add to a row's product with `input`, which is from TransformInput.
  float ResidualProduct(int row, const float* input) const;
};

}  // namespace hearth
