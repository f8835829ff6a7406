#pragma once

#include <optional>

#include "engine/package/description.h"

namespace hearth {

// What the user says of an embedding model. Each goes before the files of sentence-transformers.
struct EmbeddingOptions {
  std::optional<Pooling> pooling;
  std::optional<int> max_tokens;
  std::optional<bool> normalizes;
  bool graph_only = false;  // The package is to run on tensors, and not to embed text.
  // The user named one graph's file, so nothing need say how it embeds.
  bool may_be_graph = false;

  bool asks_to_embed() const { return pooling || max_tokens || normalizes; }
};

}  // namespace hearth
