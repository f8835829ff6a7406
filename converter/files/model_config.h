// What config.json, generation_config.json and genai_config.json say about a decoder's graph.
#pragma once

#include <optional>
#include <span>

#include "engine/base/file.h"
#include "engine/base/result.h"

namespace hearth {

struct ModelConfig {
  std::optional<int> context_length;
  bool for_cuda = false;
  // Whether the graph was built from a checkpoint. It then has no positions past `context_length`,
  // and must generate as transformers does.
  bool is_checkpoint = false;
};

// Reads each file from the first of `folders` that has it. Every file is optional.
Result<ModelConfig> ReadModelConfig(std::span<const Path> folders);

}  // namespace hearth
