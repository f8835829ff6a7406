// Lowers a checked program to a GPU's shaders.
#pragma once

#include "engine/fused/plan/fused_program.h"
#include "engine/gpu/builder.h"

namespace hearth::gpu {

// The passes of a lowered decoder. A replay's sequence is some of the last step's sampled rows.
enum Pass : uint32_t { kStepPass, kReplayPass };

// The rows that the host writes before a step, and reads after it.
struct HostRows {
  // The host reads the rows of a table that comes in parts, since most of that is never used. For
  // other tables it writes only the rows that a step gives.
  struct Embedding {
    const plan::Embed* op;
    DeviceRows rows;
  };

  std::vector<Embedding> embeddings;
  DeviceRows encoder_output{};
  SelectTask logits{};
  std::vector<DeviceRows> cross_queries;  // Only in steps that want them.
};

// A failure in `builder` names the node.
HostRows LowerDecoder(Builder& builder, const FusedProgram& program, KvType kv_type);

// The program that stores the keys and values of an encoder's output, in its sequence's own pages.
HostRows LowerCrossKv(Builder& builder, const CrossPrograms& programs, KvType kv_type);

}  // namespace hearth::gpu
