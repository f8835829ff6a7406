#pragma once

#include <sys/stat.h>

#include <cerrno>

#include "engine/base/file.h"

namespace hearth {

// Creates `folder` and its missing parents, accessible only to this user. Folders that already
// exist keep their permissions.
inline Status CreatePrivateFolder(const Path& folder) {
  Path prefix;
  for (const Path& part : folder) {
    prefix /= part;
    if (mkdir(prefix.c_str(), S_IRWXU) == 0) {
      // Otherwise a power loss could lose the folder, with every file that was synced inside it.
      HEARTH_TRY(SyncFolder(prefix / ".."));
    } else if (errno != EEXIST) {
      return ErrnoFailure("create", prefix);
    }
  }
  return {};
}

}  // namespace hearth
