#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "converter/graph/matrix.h"
#include "converter/quantize/pack_rotated.h"
#include "engine/base/result.h"
#include "engine/base/thread_pool.h"
#include "engine/kernels/panel_layout.h"

namespace hearth {

// Writes `matrix` into the zeroed `out`, in panels of `format`, or of float32 if that is unset.
// Integers that fit the format are kept; otherwise each block's scale is searched for. The bytes do
// not depend on the thread count, nor without error feedback on the CPU. Weights that are not
// finite cause a failure, though float32 panels are still written. Scales are stored divided by
// 2^`scale_exponent`. Only a rotated format reads `inputs`.
Status PackMatrix(const Matrix& matrix, const std::optional<QuantizedFormat>& format,
                  ThreadPool& threads, std::span<std::byte> out, int scale_exponent = 0,
                  const InputStatistics& inputs = {});

}  // namespace hearth
