#pragma once

#include <string>

#include "tools/bench/measure.h"

namespace hearth {

// Times one of a package's graphs on the generic path, and prints the result. Open dimensions are
// sized for one token after `depth` cached tokens, and for one whole audio window.
Status TimeGraph(const BenchSetup& setup, const std::string& name, int depth, bool json);

}  // namespace hearth
