#include "converter/compile/pipeline.h"

#include "converter/lift/lift.h"
#include "converter/network/network.h"
#include "converter/passes/encoder_passes.h"
#include "converter/passes/experts.h"
#include "converter/passes/passes.h"

namespace hearth {
namespace {

// Each function here gives one pass its arguments, and keeps its results.
namespace run {

template <Status (*pass)(Graph&)>
Status Plain(Compilation& unit) {
  return pass(unit.graph);
}

Status LowerMixtures(Compilation& unit) {
  HEARTH_ASSIGN(unit.unlowered, LowerMixtures(unit.graph, unit.options.config.for_cuda));
  return {};
}

Status FixHeadSizes(Compilation& unit) {
  return FixHeadSizes(unit.graph, unit.options.operators, unit.options.context);
}

Status UnroundActivations(Compilation& unit) {
  HEARTH_ASSIGN(unit.unrounded_activations, UnroundActivations(unit.graph));
  return {};
}

Status KeepQuantizedWeights(Compilation& unit) {
  unit.reference = unit.graph;
  HEARTH_ASSIGN(unit.kept_integer_weights, KeepQuantizedWeights(unit.graph));
  return {};
}

Status LowerQLinear(Compilation& unit) {
  HEARTH_TRY(LowerQLinear(unit.graph, unit.options.operators));
  unit.unfolded = DequantizedValues(unit.graph);
  return {};
}

Status Evaluate(Compilation& unit) {
  unit.evaluation =
      Evaluate(unit.graph, unit.options.operators, unit.options.context, unit.unfolded);
  return {};
}

// Folds the dequantized constants that will not reach an integer kernel.
Status EvaluateFloatOperands(Compilation& unit) {
  if (unit.unfolded.empty()) return {};
  unit.unfolded =
      unit.evaluation.problems.empty() ? IntegerOperands(unit.graph) : std::set<ValueId>();
  return Evaluate(unit);
}

Status FuseExpertLoops(Compilation& unit) {
  HEARTH_ASSIGN(unit.fused_expert_loops,
                FuseExpertLoops(unit.graph, unit.options.operators, unit.options.context));
  return {};
}

// The shapes that follow a loop were unknown until it was fused.
Status EvaluateAfterLoops(Compilation& unit) {
  return unit.fused_expert_loops ? Evaluate(unit) : Status();
}

Status ChooseCachedBranch(Compilation& unit) {
  ChooseBranch(unit.graph, /*with_past=*/true);
  return {};
}

Status FindDecoderInputs(Compilation& unit) {
  HEARTH_ASSIGN(unit.decoder_inputs, DecoderInputs::Find(unit.graph, unit.encoder_output));
  return {};
}

Status PackAllWeights(Compilation& unit) { return PackWeights(unit.graph, /*all_tables=*/true); }

Status LiftDecoder(Compilation& unit) {
  auto lifted = LiftDecoder(std::move(unit.graph), unit.decoder_inputs, unit.context_length,
                            unit.options.operators, unit.options.context, unit.encoder_output);
  if (lifted) {
    unit.graph = std::move(lifted->graph);
    unit.context_length = lifted->context_length;
  } else {
    unit.obstacles = std::move(lifted.error());
  }
  return {};
}

Status ChooseFormats(Compilation& unit) {
  ChooseFormats(unit.graph, unit.quantization);
  return {};
}

bool Quantizes(const Compilation& unit) {
  return unit.quantization == Quantization::kQ8 || unit.quantization == Quantization::kQ4;
}

Status FuseFixedAttention(Compilation& unit) {
  return unit.has_fixed_shapes ? FuseAttention(unit.graph, Quantizes(unit)) : Status();
}

// What is computed from sizes that turn out to be fixed can be folded.
Status SimplifyShapes(Compilation& unit) {
  return SimplifyShapes(unit.graph, unit.options.operators) ? Evaluate(unit) : Status();
}

Status FuseMaskedAttention(Compilation& unit) {
  return FuseMaskedAttention(unit.graph, Quantizes(unit));
}

Status PackWeights(Compilation& unit) {
  return PackWeights(unit.graph, /*all_tables=*/Quantizes(unit), /*all_convolutions=*/false);
}

Status ChooseGenericFormats(Compilation& unit) {
  ChooseGenericFormats(unit.graph, unit.quantization);
  return {};
}

Status CompileNetwork(Compilation& unit) {
  const CompileOptions& options = unit.options;
  WeightCache cache;
  if (unit.calibration != nullptr)
    HEARTH_TRY(
        CalibrateNetwork(unit.graph, options.operators, options.context, cache, *unit.calibration));
  return CompileNetwork(unit.graph, options.operators, options.context, cache);
}

}  // namespace run

struct PassInPhase {
  Phase phase;
  Status (*pass)(Compilation&);
};

// In the order in which they run. Each is described where it is declared, in passes/, network/ or
// lift/.
constexpr PassInPhase kPasses[] = {
    {Phase::kLower, run::Plain<LowerOptimized>},
    {Phase::kLower, run::Plain<TidyStates>},
    {Phase::kLower, run::LowerMixtures},
    {Phase::kLower, run::FixHeadSizes},

    {Phase::kIntegerWeights, run::Plain<FoldViews>},
    {Phase::kIntegerWeights, run::UnroundActivations},
    {Phase::kIntegerWeights, run::KeepQuantizedWeights},

    {Phase::kSimplify, run::Plain<FoldViews>},
    {Phase::kSimplify, run::LowerQLinear},
    {Phase::kSimplify, run::Evaluate},
    {Phase::kSimplify, run::EvaluateFloatOperands},
    {Phase::kSimplify, run::Plain<FoldViews>},
    {Phase::kSimplify, run::FuseExpertLoops},
    {Phase::kSimplify, run::EvaluateAfterLoops},

    {Phase::kLift, run::ChooseCachedBranch},
    {Phase::kLift, run::Plain<FoldViews>},
    {Phase::kLift, run::Plain<DropFloatCasts>},
    {Phase::kLift, run::FindDecoderInputs},
    {Phase::kLift, run::Plain<KeepOnlyLogits>},
    {Phase::kLift, run::PackAllWeights},
    {Phase::kLift, run::Plain<FusePatterns>},
    {Phase::kLift, run::LiftDecoder},

    {Phase::kFinishFused, run::Plain<FuseRotary>},
    {Phase::kFinishFused, run::Plain<SplitProducts>},
    {Phase::kFinishFused, run::Plain<FuseActivations>},
    {Phase::kFinishFused, run::Plain<KeepSampledRows>},
    {Phase::kFinishFused, run::Plain<ShareMatrices>},
    {Phase::kFinishFused, run::ChooseFormats},
    {Phase::kFinishFused, run::Plain<MergeProducts>},
    {Phase::kFinishFused, run::Plain<SplitTables>},

    {Phase::kFinishGeneric, run::FuseFixedAttention},
    {Phase::kFinishGeneric, run::PackWeights},
    {Phase::kFinishGeneric, run::Plain<ShareMatrices>},
    {Phase::kFinishGeneric, run::ChooseGenericFormats},
    {Phase::kFinishGeneric, run::Plain<FuseConv1d>},
    {Phase::kFinishGeneric, run::Plain<FusePatterns>},
    {Phase::kFinishGeneric, run::SimplifyShapes},
    {Phase::kFinishGeneric, run::FuseMaskedAttention},
    {Phase::kFinishGeneric, run::Plain<FuseHardSwish>},
    {Phase::kFinishGeneric, run::CompileNetwork},
};

}  // namespace

Status RunPhase(Phase phase, Compilation& unit) {
  for (const PassInPhase& entry : kPasses) {
    if (entry.phase == phase) HEARTH_TRY(entry.pass(unit));
  }
  return {};
}

}  // namespace hearth
