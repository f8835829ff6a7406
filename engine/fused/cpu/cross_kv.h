// Computes cross-attention KV on the CPU.
#pragma once

#include "engine/fused/cpu/operator.h"
#include "engine/fused/plan/cross_kv_writer.h"

namespace hearth {

// Of `setup`, only the kernels, the threads and the KV type count. `programs` must outlive the
// result.
Result<std::unique_ptr<CrossKvWriter>> StartCpuCrossKv(const CrossPrograms& programs,
                                                       Tensor encoder_output, StepSetup setup);

}  // namespace hearth
