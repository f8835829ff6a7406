// Reads how a model's processor prepares pictures. Each key that changes the result is either
// applied or refused by name.
#pragma once

#include <span>

#include "converter/text/compile_text.h"
#include "converter/text/settings.h"
#include "engine/package/picture_info.h"

namespace hearth {

inline constexpr Levels kHalfLevels{.mean = {0.5F, 0.5F, 0.5F}, .deviation = {0.5F, 0.5F, 0.5F}};
inline constexpr Levels kClipLevels{.mean = {0.48145466F, 0.4578275F, 0.40821073F},
                                    .deviation = {0.26862954F, 0.26130258F, 0.27577711F}};

// These keep the last argument's values where `config` has none.
Status ReadColours(const Settings& config, std::string_view key, std::array<float, 3>& colours);
Status ReadLevels(const Settings& config, bool normalizes, Levels& levels);
Status ReadResampling(const Settings& config, Resampling& resampling);

// The id that stands for a picture's rows in a prompt.
Result<TokenId> ReadPictureToken(std::span<const Path> folders);

// The result's `tile_rows` is 0 if the files do not state it.
Result<PictureInfo> ReadPictureFiles(std::span<const Path> folders, const CompiledText& text);

}  // namespace hearth
