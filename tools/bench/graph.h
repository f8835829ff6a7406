#pragma once

#include <string>

#include "tools/bench/measure.h"

namespace hearth {

// Times one of a package's graphs on tensors, and prints that. Open dimensions are those of one
// token after `depth` others, and of a whole window of speech.
Status TimeGraph(const BenchSetup& setup, const std::string& name, int depth, bool json);

}  // namespace hearth
