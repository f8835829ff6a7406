#pragma once

#include <functional>
#include <map>
#include <string>

#include "converter/graph/constant.h"
#include "engine/base/result.h"

namespace hearth {

using NamedTensors = std::map<std::string, Constant, std::less<>>;

// Maps the file without reading any tensor. A tensor of an unknown type gets kUndefined.
Result<NamedTensors> OpenSafetensors(const Path& path);

}  // namespace hearth
