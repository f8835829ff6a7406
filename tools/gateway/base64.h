#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/base/file.h"

namespace hearth::gateway {

std::string ToBase64(Bytes bytes);

// Also takes line breaks, missing padding, and the alphabet for URLs.
std::optional<std::string> FromBase64(std::string_view text);

}  // namespace hearth::gateway
