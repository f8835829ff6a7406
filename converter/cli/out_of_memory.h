#pragma once

#include "engine/base/file.h"

namespace hearth {

// From now on an allocation that fails, on any thread, ends the program with "out of memory" and
// the status 1. Throwing would not do: a JSON value's destructor allocates, and so aborts the
// unwinding. `outputs` are the files that this thread will write, of which no part is left behind.
void ExitWhenOutOfMemory(std::span<const Path> outputs);

}  // namespace hearth
