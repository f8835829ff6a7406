// The converter's passes and their order. The table is in pipeline.cpp.
//
//   Compilation unit{std::move(graph), options};
//   HEARTH_TRY(RunPhase(Phase::kSimplify, unit));
//
// compile.cpp chooses which phases a graph goes through.
#pragma once

#include <optional>
#include <vector>

#include "converter/compile/options.h"
#include "converter/graph/graph.h"
#include "converter/lift/decoder_inputs.h"
#include "converter/passes/evaluate.h"

namespace hearth {

enum class Phase {
  kLower,           // A package's only graph.
  kIntegerWeights,  // A language model from a quantized export, and each graph of several.
  kSimplify,        // Every graph.
  kLift,            // Tried on a copy. If it fails, the original takes the generic path.
  kFinishFused,
  kFinishGeneric,
};

// A graph on its way through the passes, with what they need to know and what they have found.
struct Compilation {
  Graph graph;
  const CompileOptions& options;
  Quantization quantization = options.quantization;
  // What the model's files state, if anything. After kLift, what the lifted graph supports.
  std::optional<int> context_length = options.config.context_length;
  ValueId encoder_output = kNone;  // The input that a decoder's cross-attention reads, if any.
  bool has_fixed_shapes = false;

  // From kLower: the mixtures of experts that could not be lowered.
  std::vector<Problem> unlowered;

  // From kIntegerWeights.
  bool unrounded_activations = false;
  bool kept_integer_weights = false;
  Graph reference;  // The graph while its weights were still behind their DequantizeLinear nodes.

  // From kSimplify.
  Evaluation evaluation;
  bool fused_expert_loops = false;

  // From kLift. The graph is lifted if there are no obstacles.
  DecoderInputs decoder_inputs;
  std::vector<Problem> obstacles;
};

Status RunPhase(Phase phase, Compilation& unit);

}  // namespace hearth
