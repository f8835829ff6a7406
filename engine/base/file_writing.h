// The parts of AtomicFile that are also useful on their own.
#pragma once

#include "engine/base/file.h"

namespace hearth {

// Writes all of `bytes`, or fails. `path` is for the message.
Status WriteAt(int fd, uint64_t offset, Bytes bytes, const Path& path);

// The name that this thread's AtomicFile has before Commit, on file systems without nameless files.
Path TemporaryName(const Path& target);

}  // namespace hearth
