// About the most that a request takes for a moment, while it is tokenized and its grammar is built.
// Each refuses a request that cannot be prepared within the budget.
#pragma once

#include "daemon/memory/budget.h"
#include "ipc/hearth.pb.h"

namespace hearth {

Result<uint64_t> BytesToPrepare(const ipc::Generate& request, const Budget& budget);
Result<uint64_t> BytesToPrepare(const ipc::Tokenize& request, const Budget& budget);
Result<uint64_t> BytesToPrepare(const ipc::Embed& request, const Budget& budget);

}  // namespace hearth
