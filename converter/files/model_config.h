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
  bool context_is_certain = false;  // Whether the graph has no positions past `context_length`.
};

// Reads each file from the first of `folders` that has it. Every file is optional.
Result<ModelConfig> ReadModelConfig(std::span<const Path> folders);

}  // namespace hearth
