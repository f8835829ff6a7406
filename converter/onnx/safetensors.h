#pragma once

#include <functional>
#include <map>
#include <string>

#include "converter/graph/constant.h"
#include "engine/base/result.h"

namespace hearth {

using NamedTensors = std::map<std::string, Constant, std::less<>>;

// Maps the file; no tensor is read. One of a type that Hearth does not know is kUndefined.
Result<NamedTensors> OpenSafetensors(const Path& path);

}  // namespace hearth
