// Reads how a model's processor prepares pictures. Each key that changes the result is either
// applied or refused by name.
#pragma once

#include <span>

#include "converter/text/compile_text.h"
#include "engine/package/picture_info.h"

namespace hearth {

// The id that stands for a picture's rows in a prompt.
Result<TokenId> ReadPictureToken(std::span<const Path> folders);

// The result's `tile_rows` is 0 if the files do not state it.
Result<PictureInfo> ReadPictureFiles(std::span<const Path> folders, const CompiledText& text);

}  // namespace hearth
