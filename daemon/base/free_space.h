#pragma once

#include <cstdint>

#include "engine/base/file.h"

namespace hearth {

// Returns how many bytes this user may still write to the disk that holds `folder`. If that is
// unknown, it returns the maximum, and the write itself will report a full disk.
inline uint64_t FreeSpace(const Path& folder) {
  std::error_code unknown;
  return std::filesystem::space(folder, unknown).available;
}

}  // namespace hearth
