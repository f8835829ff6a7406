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
  kLower,  // Only for a package with a single graph.
  // For a quantized language model, and for every graph of a package with several.
  kIntegerWeights,
  kSimplify,  // For every graph.
  kLift,      // Tried on a copy. If it fails, the original takes the generic path.
  kFinishFused,
  kFinishGeneric,
};

// A graph on its way through the passes, with what they need to know and what they have found.
struct Compilation {
  Graph graph;
  const CompileOptions& options;
  Quantization quantization = options.quantization;
  // The context length in the model's files, if any. After kLift, what the lifted graph supports.
  std::optional<int> context_length = options.config.context_length;
  ValueId encoder_output = kNone;  // The input that a decoder's cross-attention reads, if any.
  bool has_fixed_shapes = false;
  NetworkCalibration* calibration = nullptr;  // Set if its convolutions are to be quantized.

  // From kLower: the mixtures of experts that could not be lowered.
  std::vector<Problem> unlowered;

  // From kIntegerWeights.
  bool unrounded_activations = false;
  bool kept_integer_weights = false;
  // The graph as it was before KeepQuantizedWeights, to measure the package against.
  Graph reference;

  // From kSimplify.
  Evaluation evaluation;
  std::set<ValueId> unfolded;  // Constants that stay integers.
  bool fused_expert_loops = false;

  // From kLift. The graph was lifted if `obstacles` is empty.
  DecoderInputs decoder_inputs;
  std::vector<Problem> obstacles;
};

Status RunPhase(Phase phase, Compilation& unit);

}  // namespace hearth
