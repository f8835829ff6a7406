// An export for transformers.js lacks the sentence-transformers files that give a model's pooling
// and maximum length. It does name the original repository, which has them.
#pragma once

#include <optional>

#include "tools/pull/choose_files.h"

namespace hearth {

// Downloads those files from the original, and puts them beside the graphs. `root` is the folder
// that `chosen` was downloaded to. Returns the original's name, or nothing if no file is missing or
// no original is accessible.
Result<std::optional<std::string>> AddOriginalsSettings(const Hub& hub, const ChosenFiles& chosen,
                                                        const Path& root);

}  // namespace hearth
