// Quantizes a matrix into a rotated format (engine/kernels/panel_layout.h).
#pragma once

#include <cstddef>
#include <span>

#include "converter/graph/matrix.h"
#include "converter/quantize/symmetric_matrix.h"
#include "engine/base/thread_pool.h"

namespace hearth {

// What calibration found out about the input of a matrix.
struct InputStatistics {
  // For each column, the sum of the inputs' squares. Empty if they are not known.
  std::span<const float> squares;
  // The sum of the inputs' outer products, padded as the matrix is, or null. With it, 4-bit
  // rounding uses error feedback (GPTQ): a column's error is made up for by the columns rounded
  // after it.
  const SymmetricMatrix* moments = nullptr;
  int64_t tokens = 0;  // How many inputs were summed.
};

// Writes into the zeroed `out`. Returns false if a weight is not finite, or too large.
bool PackRotated(const Matrix& matrix, const QuantizedFormat& format, const InputStatistics& inputs,
                 ThreadPool& threads, std::span<std::byte> out);

}  // namespace hearth
