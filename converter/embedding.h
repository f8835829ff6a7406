// How a sentence-transformer's graph gives one vector for a text.
#pragma once

#include <optional>

#include "converter/graph/graph.h"
#include "converter/report.h"

namespace hearth {

// Nothing if `graph` is no text encoder, or has no tokenizer. Sets the roles of `ports`, its
// inputs.
Result<std::optional<EmbeddingInfo>> FindEmbedding(const Graph& graph,
                                                   std::span<const Path> folders,
                                                   std::span<Port> ports, Report& report);

}  // namespace hearth
