// Works out how to get one vector per text from a sentence-transformers graph.
#pragma once

#include <optional>

#include "converter/compile/compile.h"
#include "converter/text/compile_text.h"

namespace hearth {

struct FoundEmbedding {
  EmbeddingInfo info;
  std::vector<Role> roles;  // The role of each input of the graph.
  CompiledText text;
};

// Returns nullopt if `graph` is not a text encoder, or has no tokenizer. Fails if neither the
// model's files nor the options give the pooling and the maximum length, unless the model may be
// meant as a plain graph (EmbeddingOptions::may_be_graph).
Result<std::optional<FoundEmbedding>> FindEmbedding(const Graph& graph,
                                                    std::span<const Path> folders,
                                                    const CompileOptions& options,
                                                    Diagnostics& diagnostics);

}  // namespace hearth
