// Runs a FusedProgram on a GPU, as a Decoder. Its sequences' pages and states are in the GPU's
// memory, and of a step only the wanted logits come back.
#pragma once

#include "engine/fused/plan/fused_program.h"
#include "engine/gpu/model_context.h"
#include "engine/state/decoder.h"

namespace hearth::gpu {

// `program` must have passed CheckDecoder, and its package's weights must be verified. `context`
// must outlive the result. An error with the code kDevice, here or in a step, means that the CPU
// could still do the work.
Result<std::unique_ptr<Decoder>> CreateGpuDecoder(std::shared_ptr<const FusedProgram> program,
                                                  const DecoderLimits& limits, KvType kv_type,
                                                  ModelContext& context);

}  // namespace hearth::gpu
