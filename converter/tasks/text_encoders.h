// Works out how a text encoder's graph embeds a text, or scores a pair of texts, as it does in
// sentence-transformers.
#pragma once

#include <optional>

#include "converter/compile/compile.h"
#include "converter/text/compile_text.h"

namespace hearth {

struct FoundEncoder {
  Task task;  // kEmbed or kRerank.
  EmbeddingInfo info;
  std::vector<Role> roles;  // The role of each input of the graph.
  CompiledText text;
};

// Returns nullopt if `graph` is not a text encoder, or lacks something to be used as one, which
// `why_not` then names. Fails if neither the model's files nor the options give the pooling and the
// maximum length, unless the model may be meant as a plain graph (EmbeddingOptions::may_be_graph).
Result<std::optional<FoundEncoder>> FindTextEncoder(const Graph& graph,
                                                    std::span<const Path> folders,
                                                    const CompileOptions& options,
                                                    Diagnostics& diagnostics, std::string& why_not);

}  // namespace hearth
