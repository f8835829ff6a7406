// Turns an imported graph into one that a package can hold: on the fused path if it is a decoder
// that can be lifted, and on the generic path otherwise.
//
// Each function adds every problem that it finds to `diagnostics`. The returned graph is complete
// only if the diagnostics are ok afterwards.
#pragma once

#include "converter/compile/generic_decoder_info.h"
#include "converter/compile/options.h"
#include "converter/graph/graph.h"
#include "converter/lift/lift.h"
#include "converter/report/report.h"

namespace hearth {

struct Compiled {
  Graph graph;
  // What `graph` is measured against: the source, changed only as far as is needed to run it.
  Graph reference;
  GraphKind kind = GraphKind::kGeneric;
  bool generates = false;
  std::string why_not_generating;  // Only for a graph that looks like a decoder.
  int context_length = 0;          // 0 unless it generates.
  // Generic path only: estimated from the shapes of the graph's KV outputs.
  uint64_t kv_bytes_per_token = 0;
  // For a graph that generates on the generic path. --check leaves it unset.
  std::optional<GenericDecoderInfo> generic_decoder;
};

// Compiles a package's only graph.
Result<Compiled> Compile(Graph graph, const CompileOptions& options, Diagnostics& diagnostics);

// Compiles one of a package's several graphs, always for the generic path.
Result<Graph> CompilePart(Graph graph, const CompileOptions& options, Diagnostics& diagnostics,
                          bool fixed_shapes = false);

// Compiles, for the fused path, a decoder whose cross-attention reads the input `encoder_output`.
// Returns nullopt if the decoder cannot be lifted, and the diagnostics then say why.
Result<std::optional<LiftedDecoder>> CompileCrossDecoder(Graph graph, ValueId encoder_output,
                                                         int context_length,
                                                         const CompileOptions& options,
                                                         Diagnostics& diagnostics);

inline KvType KvTypeFor(Quantization quantization) {
  return quantization == Quantization::kF32 ? KvType::kF32 : KvType::kF16;
}

}  // namespace hearth
