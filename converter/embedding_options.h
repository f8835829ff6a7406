#pragma once

#include <optional>

#include "engine/package/description.h"

namespace hearth {

// What the user says of an embedding model. Each goes before the files of sentence-transformers.
struct EmbeddingOptions {
  std::optional<Pooling> pooling;
  std::optional<int> max_tokens;
};

}  // namespace hearth
