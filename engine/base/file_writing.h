// The parts of an AtomicFile that are of use without one.
#pragma once

#include "engine/base/file.h"

namespace hearth {

// Writes all of `bytes`, or fails. `path` is for the message.
Status WriteAt(int fd, uint64_t offset, Bytes bytes, const Path& path);

// The name of this thread's AtomicFile until it is committed, where a file cannot be nameless.
Path TemporaryName(const Path& target);

}  // namespace hearth
