// How to get a model in whose checkpoint Hearth does not convert.
#pragma once

#include <string>
#include <string_view>

#include "converter/text/settings.h"

namespace hearth::checkpoint {

// The class that config.json was saved from, or empty.
std::string SavedClass(const Settings& config);

// The end of a refusal: the shell commands that export the checkpoint in `folder` to ONNX and
// convert the export.
std::string ExportAdvice(std::string_view model_type, const Settings& config,
                         const std::string& folder);

}  // namespace hearth::checkpoint
