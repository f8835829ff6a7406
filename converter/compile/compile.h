// From an imported graph to one that a package can hold, on the fused path if it can be lifted.
#pragma once

#include "converter/compile/embedding_options.h"
#include "converter/compile/generic_decoder_info.h"
#include "converter/files/model_config.h"
#include "converter/graph/graph.h"
#include "converter/lift/lift.h"
#include "converter/quantize/formats.h"
#include "converter/report/report.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {

struct CompileOptions {
  const OperatorSet& operators;
  const OpContext& context;
  Quantization quantization;
  bool needs_weights;
  ModelConfig config;
  EmbeddingOptions embedding;
};

struct Compiled {
  Graph graph;
  // What `graph` is to agree with: the source, as far as the generic path runs it as it is.
  Graph reference;
  std::optional<GenericDecoderInfo> generic_decoder;
};

// Adds every problem that it finds to the report, and says which path the graph takes. The graph
// is finished only if the report is then ok.
Result<Compiled> Compile(Graph graph, const CompileOptions& options, Report& report);

// Likewise for one of a package's several graphs, on the generic path.
Result<Graph> CompilePart(Graph graph, const CompileOptions& options, Report& report,
                          bool fixed_shapes = false);

// A decoder that also attends to its input `memory`, on the fused path. Where that cannot be, it
// gives nothing, and the report says why.
Result<std::optional<LiftedDecoder>> CompileCrossDecoder(Graph graph, ValueId encoder_output,
                                                         int context_length,
                                                         const CompileOptions& options,
                                                         Report& report);

inline KvType KvTypeFor(Quantization quantization) {
  return quantization == Quantization::kF32 ? KvType::kF32 : KvType::kF16;
}

}  // namespace hearth
