#pragma once

#include "engine/base/file.h"

namespace hearth {

// From now on, a failed allocation on any thread ends the program with "out of memory" and exit
// status 1. Throwing would not work: a JSON value's destructor allocates, which aborts the
// unwinding. `outputs` are the files that this thread will write; their partial files are removed.
void ExitWhenOutOfMemory(std::span<const Path> outputs);

}  // namespace hearth
