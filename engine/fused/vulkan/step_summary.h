// What a decoder's steps would take on a GPU. It needs neither a device nor the weights.
#pragma once

#include "engine/fused/plan/fused_program.h"

namespace hearth::gpu {

// Of a step that decodes one token.
struct StepSummary {
  int dispatches = 0;
  uint64_t upload_bytes = 0;    // The step's tables, but for 8 bytes a page, and embeddings.
  uint64_t download_bytes = 0;  // If sampling needs every logit.
  uint64_t working_bytes = 0;   // Beside the weights, for steps of up to `most_rows`.
};

// Fails, naming the node, if a GPU cannot take the program.
Result<StepSummary> SummarizeStep(const FusedProgram& program, KvType kv_type,
                                  std::array<uint32_t, kRowSets> most_rows);

}  // namespace hearth::gpu
