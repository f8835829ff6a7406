// How a sentence-transformer's graph gives one vector for a text.
#pragma once

#include <optional>

#include "converter/compile/compile.h"
#include "converter/text/compile_text.h"

namespace hearth {

struct FoundEmbedding {
  EmbeddingInfo info;
  std::vector<Role> roles;  // Of the graph's inputs.
  CompiledText text;
};

// Nothing if `graph` is no text encoder, or has no tokenizer. Fails if neither the model's files
// nor the options give its pooling and length, unless it may be meant only as a graph.
Result<std::optional<FoundEmbedding>> FindEmbedding(const Graph& graph,
                                                    std::span<const Path> folders,
                                                    const CompileOptions& options,
                                                    Diagnostics& diagnostics);

}  // namespace hearth
