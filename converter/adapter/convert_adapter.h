// Converts a PEFT LoRA folder to a package that is served over its base's package.
#pragma once

#include <optional>

#include "converter/report/report.h"
#include "engine/base/file.h"

namespace hearth {

// Without an `output`, the adapter is only checked. The file is written only if the report is ok.
Report ConvertAdapter(const Path& folder, const Path& base, const std::optional<Path>& output);

}  // namespace hearth
