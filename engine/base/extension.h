#pragma once

#include <strings.h>

#include <filesystem>

namespace hearth {

// Ignores letter case. `extension` starts with its dot.
inline bool HasExtension(const std::filesystem::path& path, const char* extension) {
  return strcasecmp(path.extension().c_str(), extension) == 0;
}

}  // namespace hearth
