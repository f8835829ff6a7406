#pragma once

#include <optional>

#include "engine/package/description.h"

namespace hearth {

// The user's options for an embedding model. Each overrides the sentence-transformers files.
struct EmbeddingOptions {
  std::optional<Pooling> pooling;
  std::optional<int> max_tokens;
  std::optional<bool> normalizes;
  bool graph_only = false;  // The package is to run only as a graph on tensors, and not embed text.
  // The user named a single ONNX file, so without embedding settings it converts as a plain graph.
  bool may_be_graph = false;

  bool asks_to_embed() const { return pooling || max_tokens || normalizes; }
};

}  // namespace hearth
