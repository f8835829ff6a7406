// Keeps a matrix's scales within float16's range, by factoring a power of two out of all of them.
#pragma once

#include "converter/graph/matrix.h"
#include "engine/base/thread_pool.h"
#include "engine/kernels/panel_layout.h"

namespace hearth {

// Returns the exponent to factor out, or 0 if the scales already fit float16. Reads the matrix.
int ChooseScaleExponent(const Matrix& matrix, const QuantizedFormat& format, ThreadPool& threads);

}  // namespace hearth
