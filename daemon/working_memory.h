// About the most that a request takes for a moment, while it is tokenized and its grammar is built.
#pragma once

#include <cstdint>

#include "ipc/hearth.pb.h"

namespace hearth {

uint64_t BytesToPrepare(const ipc::Generate& request);
uint64_t BytesToPrepare(const ipc::Tokenize& request);
uint64_t BytesToPrepare(const ipc::Embed& request);

}  // namespace hearth
