// Reads how a classifier's or a detector's pictures are prepared, and the names of its classes.
#pragma once

#include <optional>
#include <span>

#include "engine/base/file.h"
#include "engine/package/image_input.h"

namespace hearth {

// From preprocessor_config.json, or timm's config.json. Unset if the folders have neither. The
// graph runs on tensors whatever the files say, so a fault in them only becomes the result's
// `refusal`.
std::optional<ImageInput> ReadImageInput(std::span<const Path> folders);

}  // namespace hearth
