#pragma once

#include <sys/stat.h>

#include <cerrno>

#include "engine/base/file.h"

namespace hearth {

// Creates what is missing of `folder`, for this user alone. What exists keeps its permissions.
inline Status CreatePrivateFolder(const Path& folder) {
  Path prefix;
  for (const Path& part : folder) {
    prefix /= part;
    if (mkdir(prefix.c_str(), S_IRWXU) == 0) {
      // Or a loss of power could take the folder, with all that was synced inside it.
      HEARTH_TRY(SyncFolder(prefix / ".."));
    } else if (errno != EEXIST) {
      return ErrnoFailure("create", prefix);
    }
  }
  return {};
}

}  // namespace hearth
