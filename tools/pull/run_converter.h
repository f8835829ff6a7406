#pragma once

#include <string>
#include <vector>

#include "engine/base/result.h"

namespace hearth {

// Runs the hearth-convert that is in this program's folder, and returns its standard output. If the
// conversion fails, the converter prints the cause on standard error, and the result is
// kUnsupported. With `quiet`, its standard error is discarded.
Result<std::string> RunConverter(std::vector<std::string> arguments, bool quiet = false);

}  // namespace hearth
