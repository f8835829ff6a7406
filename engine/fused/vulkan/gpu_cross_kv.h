// Computes cross-attention KV on a GPU, into pages that a GPU's decoder reads.
#pragma once

#include "engine/fused/plan/cross_kv_writer.h"
#include "engine/gpu/model_context.h"

namespace hearth::gpu {

// As StartCpuCrossKv. The package's weights must be verified, and `context` outlive the result.
Result<std::unique_ptr<CrossKvWriter>> StartGpuCrossKv(const CrossPrograms& programs,
                                                       Tensor encoder_output, KvType kv_type,
                                                       ModelContext& context);

}  // namespace hearth::gpu
