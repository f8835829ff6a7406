// Reads a checkpoint of transformers, that is config.json and safetensors, as the graphs that an
// exporter would have written.
#pragma once

#include <optional>

#include "converter/graph/graph.h"
#include "converter/report/diagnostics.h"

namespace hearth {

struct CheckpointOptions {
  bool needs_weights = true;  // If false, the safetensors may be missing.
  // Whether a decoder is to embed text. It also does so if the folder has a modules.json.
  bool embeds = false;
};

struct ImportedCheckpoint {
  std::vector<NamedGraph> graphs;
  std::optional<int> context_length;  // The most tokens that the positions cover, if they end.
};

// Maps the weights, and reads only vectors. Returns nullopt if it has added a problem.
std::optional<ImportedCheckpoint> ImportCheckpoint(const Path& folder,
                                                   const CheckpointOptions& options,
                                                   Diagnostics& diagnostics);

}  // namespace hearth
