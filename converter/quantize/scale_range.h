// Keeps a matrix's scales within float16's range, by taking a power of two out of all of them.
#pragma once

#include "converter/graph/matrix.h"
#include "engine/base/thread_pool.h"
#include "engine/kernels/panel_layout.h"

namespace hearth {

// The power of two to take out, or 0 if float16 holds the scales as they are. Reads the matrix.
int ChooseScaleExponent(const Matrix& matrix, const QuantizedFormat& format, ThreadPool& threads);

}  // namespace hearth
