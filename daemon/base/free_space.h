#pragma once

#include <cstdint>

#include "engine/base/file.h"

namespace hearth {

// What this user may still write to the disk of `folder`. If that is unknown, writing will tell.
inline uint64_t FreeSpace(const Path& folder) {
  std::error_code unknown;
  return std::filesystem::space(folder, unknown).available;
}

}  // namespace hearth
