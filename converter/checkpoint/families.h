// The families whose checkpoints convert without ONNX. No other part of Hearth knows their names.
#pragma once

#include <optional>
#include <string_view>

#include "converter/checkpoint/architecture.h"
#include "converter/checkpoint/config.h"

namespace hearth::checkpoint {

// Returns nullopt for a `model_type` that has no description. Otherwise the result counts only if
// `config` then finishes without an error.
std::optional<Architecture> DescribeFamily(std::string_view model_type, Config& config);

}  // namespace hearth::checkpoint
