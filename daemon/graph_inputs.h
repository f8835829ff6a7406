// The tensors of a Run request.
#pragma once

#include <vector>

#include "engine/runtime/named_tensor.h"
#include "engine/tensor/tensor_memory.h"
#include "ipc/hearth.pb.h"

namespace hearth {

// `file` is the request's descriptor, or -1. It is read, never mapped: its owner could truncate it.
Result<std::vector<NamedTensor>> ReadInputs(const ipc::Run& request, int file,
                                            const TensorMemory& memory);

}  // namespace hearth
