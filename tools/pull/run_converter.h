#pragma once

#include <string>
#include <vector>

#include "engine/base/result.h"

namespace hearth {

// Runs the hearth-convert beside this program, and gives its standard output. It reports its own
// failures on standard error, and those are kUnsupported.
Result<std::string> RunConverter(std::vector<std::string> arguments);

}  // namespace hearth
