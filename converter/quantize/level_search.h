// Rounds rotated weights to codes and scales. It works on many rows at once, in vector registers.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "converter/quantize/symmetric_matrix.h"

namespace hearth {

inline constexpr int kSearchRows = kFloatTileOutputs;
using RowFloats = std::array<float, kSearchRows>;

struct RoundedRows {
  std::vector<std::array<uint8_t, kSearchRows>> codes;      // For each column.
  std::vector<RowFloats> scales;                            // For each group. Bfloat16 holds them.
  std::vector<std::array<uint8_t, kSearchRows>> residuals;  // For each column, or empty.
};

// In both, `weights` has an entry for each padded column.
RoundedRows RoundToBytes(std::span<const RowFloats> weights);

// Rounds to 4 bits, with the best of several scales for each group.
//
// `feedback` may be null. If R is the Cholesky factor of the input's moments, its diagonal has the
// squares of R's, and its other entries are R's over their row's diagonal. The product's squared
// error is then the sum over the columns j of feedback[j][j] * (error[j] + the sum of
// feedback[j][i]
// * error[i] over later i) squared, so columns are rounded from the last to the first.
RoundedRows SearchLevels(std::span<const RowFloats> weights, const SymmetricMatrix* feedback);

// Rounds what SearchLevels left of the weights to 2 more bits.
void AddResiduals(std::span<const RowFloats> weights, const SymmetricMatrix* feedback,
                  RoundedRows& rounded);

}  // namespace hearth
