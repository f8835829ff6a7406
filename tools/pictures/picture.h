// Turns a picture's file into the pixels that the daemon takes.
#pragma once

#include <string_view>

#include "engine/base/result.h"
#include "ipc/client/hearth.hpp"

namespace hearth {

// More than any camera writes.
inline constexpr size_t kMaxPictureFileBytes = 256 << 20;

// Decodes JPEG, PNG or WebP, as transformers does through Pillow: turned as its EXIF data says, and
// on white where it is transparent. A picture of more pixels than the daemon takes is scaled down,
// and an absurdly large one is refused before it is decoded. `name` is for messages.
Result<client::Picture> DecodePicture(std::string_view file, std::string_view name);

}  // namespace hearth
