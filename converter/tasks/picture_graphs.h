// Turns the graphs of a model that reads text and pictures into an ordinary decoder, which takes
// token ids, and a vision encoder for one tile.
#pragma once

#include "converter/compile/compile.h"

namespace hearth {

struct VisionGraphs {
  const NamedGraph* encoder;
  const Graph* decoder;
  const Graph* embedding;  // Null if the decoder takes token ids itself.
};

// Returns nullopt if `sources` are not such a model's.
std::optional<VisionGraphs> FindVisionGraphs(std::span<const NamedGraph> sources);

struct TokenDecoder {
  Graph graph;
  // Fails if a picture's rows cannot simply take the place of rows of the table of embeddings.
  Status takes_rows;
};

// Puts the embedding graph's lookup in front of the decoder. An embedding graph may also take the
// pictures' rows and merge them in, and it is then run to check that it does nothing else.
Result<TokenDecoder> JoinEmbedding(const VisionGraphs& graphs, std::span<const Path> folders,
                                   const CompileOptions& options);

// Fixes the encoder's inputs at one whole tile, so that the pixels are the only one.
Result<Graph> ForOneTile(Graph encoder, int tile_size);

// Some exports leave out tiles that are only padding, so their shapes depend on the pixels. This
// makes such a graph from ForOneTile take its tile in any case.
Status AssumeNoPadding(Graph& encoder, const CompileOptions& options);

}  // namespace hearth
