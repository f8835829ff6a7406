#pragma once

#include "tools/bench/measure.h"

namespace hearth {

// The tokens a second that decode would reach if it only had to read its matrices from memory.
Result<double> MeasureReadCeiling(const BenchSetup& setup);

}  // namespace hearth
