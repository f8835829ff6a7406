#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "converter/graph/matrix.h"
#include "engine/base/result.h"
#include "engine/base/thread_pool.h"
#include "engine/kernels/panel_layout.h"

namespace hearth {

// Writes `matrix` into the zeroed `out`: in panels of `format`, or without one of float32.
// Integers that fit the format are kept; otherwise each block's scale is searched for. The bytes do
// not depend on the threads or the CPU. Weights that are not finite give a failure, though floats
// are written all the same. `scale_exponent` is the power of two to take out of the scales.
Status PackMatrix(const Matrix& matrix, const std::optional<QuantizedFormat>& format,
                  ThreadPool& threads, std::span<std::byte> out, int scale_exponent = 0);

}  // namespace hearth
