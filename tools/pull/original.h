// An export for transformers.js lacks the files in which sentence-transformers keeps a model's
// pooling and length, but names the repository that has them.
#pragma once

#include <optional>

#include "tools/pull/choose_files.h"

namespace hearth {

// Puts those files beside the graphs. `root` is where `chosen` are downloaded.
// Gives the original's name, or nothing if no file is lacking or no original can be seen.
Result<std::optional<std::string>> AddOriginalsSettings(const Hub& hub, const ChosenFiles& chosen,
                                                        const Path& root);

}  // namespace hearth
