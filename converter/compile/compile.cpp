#include "converter/compile/compile.h"

#include <algorithm>
#include <set>

#include "converter/compile/check_sources.h"
#include "converter/compile/pipeline.h"
#include "converter/graph/kv_state.h"
#include "converter/graph/sample_inputs.h"
#include "engine/generic/ops/attention.h"
#include "engine/kernels/kernel_set.h"

namespace hearth {
namespace {

// Drops the problems of nodes that are gone, because their branch is never taken.
std::vector<Problem> OfRemainingNodes(const Graph& graph, std::vector<Problem> problems) {
  std::set<int> origins;
  for (const Node& node : graph.nodes) origins.insert(node.origin);
  std::erase_if(problems,
                [&](const Problem& problem) { return !origins.contains(problem.origin); });
  return problems;
}

// A decoder that was exported without its output head, to embed text.
bool GivesOnlyHiddenStates(const Graph& graph) {
  const auto has = [&](const char* name) {
    return std::ranges::count(graph.output_names, name) > 0;
  };
  return !has("logits") && (has("last_hidden_state") || has("hidden_states"));
}

// A node that shows that the graph is a language model, and so that lifting it should succeed.
const Node* FirstCache(const Graph& graph) {
  if (GivesOnlyHiddenStates(graph)) return nullptr;
  const bool has_tokens = TakesTokens(graph);
  for (const Node& node : graph.nodes) {
    if (node.op == "com.microsoft.GroupQueryAttention") return &node;
    if (KeepsState(node) && has_tokens && node.Input(3) != kNone) return &node;
  }
  const std::vector<KvState> state = FindKvState(graph);
  return state.empty() ? nullptr : state[0].node;
}

// Drops the problems of nodes that `known` has a problem for already.
std::vector<Problem> Without(std::vector<Problem> problems, std::span<const Problem> known) {
  std::set<int> origins;
  for (const Problem& problem : known) origins.insert(problem.origin);
  origins.erase(kNone);
  std::erase_if(problems, [&](const Problem& problem) { return origins.contains(problem.origin); });
  return problems;
}

// A cache that grows can be cut at any token, and one that is a buffer of fixed size cannot.
Graph WithGrowingCaches(Graph graph) {
  for (const KvState& state : FindKvState(graph)) {
    const std::optional<Shape>& past = graph.values[state.past].shape;
    if (state.node->Has("sliding_window_cache") && past && past->size() == 4 &&
        (*past)[2] == kOpenDimension) {
      graph.nodes[state.node - graph.nodes.data()].opset = kFixedCacheOpset - 1;
    }
  }
  return graph;
}

uint64_t KvBytesPerToken(const Graph& graph) {
  uint64_t bytes = 0;
  for (const KvState& state : FindKvState(graph)) {
    const Value& present = graph.values[state.present];
    if (!present.shape || present.shape->size() != 4) continue;
    const Shape token = {(*present.shape)[1], (*present.shape)[3]};
    bytes += StorageBytes(HeldAs(present.type), token).value_or(0);
  }
  return bytes;
}

// Returns the lifted copy, or the nodes that stand in the way.
tl::expected<Compilation, std::vector<Problem>> TryLifting(Compilation unit) {
  if (const Status ran = RunPhase(Phase::kLift, unit); !ran)
    unit.obstacles = {{.stage = stage::kLift, .reason = ran.error().message}};
  if (!unit.obstacles.empty()) return tl::unexpected(std::move(unit.obstacles));
  return unit;
}

Result<Compiled> FinishFused(Compilation lifted, Diagnostics& diagnostics) {
  const int context_length = *lifted.context_length;
  const int stated = lifted.options.config.context_length.value_or(0);
  if (context_length < stated) {
    diagnostics.warnings.push_back(fmt::format(
        "the context is {} tokens, not the {} that the configuration gives: there the "
        "graph's positions end or start to depend on the total length, or its masks can be "
        "checked no further",
        context_length, stated));
  }
  HEARTH_TRY(RunPhase(Phase::kFinishFused, lifted));
  return Compiled{.graph = std::move(lifted.graph),
                  .kind = GraphKind::kFused,
                  .generates = true,
                  .context_length = context_length};
}

// Runs the graph to find out whether it generates, and how.
std::optional<GenericDecoderInfo> TryGenerating(const Graph& graph, int context_length,
                                                const CompileOptions& options,
                                                Diagnostics& diagnostics, std::string& why_not) {
  // No bit of the package comes from these runs.
  OpContext fastest = options.context;
  fastest.kernels = &SupportedKernelSets().front();
  Result<GenericDecoderInfo> found =
      FindGenericDecoder(graph, context_length, options.operators, fastest);
  if (!found) {
    if (FirstCache(graph) != nullptr) {
      why_not = found.error().message;
      diagnostics.warnings.push_back("the package runs on tensors, but does not generate: " +
                                     found.error().message);
    }
    return std::nullopt;
  }
  if (found->states.empty()) {
    diagnostics.warnings.emplace_back(
        "the graph has no past that Hearth can keep, so each token runs the whole text again");
  }
  return std::move(*found);
}

// Only a decoder was expected to lift, so any other graph's obstacles are of no interest.
void ReportObstacles(const Graph& graph, bool generates, std::vector<Problem> obstacles,
                     Diagnostics& diagnostics) {
  const Node* cache = FirstCache(graph);
  if (cache == nullptr && !generates) return;
  for (Problem& obstacle : obstacles) {
    if (obstacle.origin == kNone && cache != nullptr)
      obstacle = cache->ProblemAt(stage::kLift, obstacle.reason);
  }
  diagnostics.Add(Without(std::move(obstacles), diagnostics.problems));
}

Result<Compiled> FinishGeneric(Compilation unit, std::vector<Problem> obstacles,
                               Diagnostics& diagnostics) {
  diagnostics.Add(OfRemainingNodes(unit.graph, unit.evaluation.problems));

  Compiled compiled{.kv_bytes_per_token = KvBytesPerToken(unit.graph)};
  const int context_length = unit.context_length.value_or(kDefaultContextLength);
  if (diagnostics.ok() && unit.options.needs_weights) {
    compiled.generic_decoder =
        TryGenerating(WithGrowingCaches(unit.graph), context_length, unit.options, diagnostics,
                      compiled.why_not_generating);
    compiled.generates = compiled.generic_decoder.has_value();
  } else if (diagnostics.ok()) {
    // A check cannot run the graph, so it assumes that any graph with a KV cache generates.
    compiled.generates = FirstCache(unit.graph) != nullptr;
  }
  // A decoder that has generated has shown which sizes it takes.
  for (const Problem& problem : OfRemainingNodes(unit.graph, unit.evaluation.possible_problems)) {
    if (compiled.generic_decoder) break;
    diagnostics.warnings.push_back("with sample sizes for the open dimensions, " +
                                   Describe(problem));
  }
  if (compiled.generates) {
    compiled.context_length = context_length;
    unit.graph = WithGrowingCaches(std::move(unit.graph));
    if (unit.quantization == Quantization::kAuto) unit.quantization = Quantization::kQ8;
  } else {
    unit.calibration = unit.options.calibration;
  }
  ReportObstacles(unit.graph, compiled.generates, std::move(obstacles), diagnostics);
  if (diagnostics.ok()) HEARTH_TRY(RunPhase(Phase::kFinishGeneric, unit));
  compiled.graph = std::move(unit.graph);
  return compiled;
}

Result<Compiled> TakeBestPath(Compilation unit, Diagnostics& diagnostics) {
  Graph reference = std::move(unit.reference);
  HEARTH_TRY(RunPhase(Phase::kSimplify, unit));
  auto lifted = TryLifting(unit);
  HEARTH_ASSIGN(Compiled compiled,
                lifted ? FinishFused(std::move(*lifted), diagnostics)
                       : FinishGeneric(std::move(unit), std::move(lifted.error()), diagnostics));
  compiled.reference = std::move(reference);
  return compiled;
}

// A quantized language model keeps its integer weights and gets Hearth's arithmetic. Any other
// quantized graph must keep its own arithmetic. Only compiling shows whether a graph generates, so
// this is a trial, which gives nothing and reports nothing if it does not.
Result<std::optional<Compiled>> TryQuantizedDecoder(Compilation unit, Diagnostics& diagnostics) {
  const Graph& graph = unit.graph;
  const auto quantizes = [](const Node& node) {
    return node.op == "DequantizeLinear" || node.op == "MatMulInteger";
  };
  if (std::ranges::none_of(graph.nodes, quantizes) || !TakesTokens(graph)) return std::nullopt;
  HEARTH_TRY(RunPhase(Phase::kIntegerWeights, unit));
  const bool unrounded = unit.unrounded_activations;
  if (!unrounded && !unit.kept_integer_weights) return std::nullopt;
  Diagnostics trial = diagnostics;
  HEARTH_ASSIGN(Compiled compiled, TakeBestPath(std::move(unit), trial));
  if (!compiled.generates) return std::nullopt;
  diagnostics = std::move(trial);
  if (unrounded) {
    diagnostics.warnings.emplace_back(
        "the graph rounds its activations with one scale for a whole step, and the package does "
        "not, so its logits are closer to the float model's than ONNX Runtime's are");
  }
  return compiled;
}

// Equal weights must stay equal in all of a package's graphs, so each graph keeps its integers.
Status SimplifyPart(Compilation& unit) {
  HEARTH_TRY(RunPhase(Phase::kIntegerWeights, unit));
  return RunPhase(Phase::kSimplify, unit);
}

}  // namespace

Result<Compiled> Compile(Graph graph, const CompileOptions& options, Diagnostics& diagnostics) {
  CheckSources(graph, options.needs_weights, diagnostics);
  Compilation unit{std::move(graph), options};
  HEARTH_TRY(RunPhase(Phase::kLower, unit));
  const std::vector<Problem> unlowered = std::move(unit.unlowered);
  HEARTH_ASSIGN(std::optional<Compiled> compiled, TryQuantizedDecoder(unit, diagnostics));
  if (!compiled) {
    unit.reference = unit.graph;
    HEARTH_ASSIGN(compiled, TakeBestPath(std::move(unit), diagnostics));
  }
  // The generic path has said only that it knows no MoE node. These problems name the cause.
  diagnostics.problems = Without(std::move(diagnostics.problems), unlowered);
  diagnostics.Add(unlowered);
  return std::move(*compiled);
}

Result<Graph> CompilePart(Graph graph, const CompileOptions& options, Diagnostics& diagnostics,
                          bool fixed_shapes) {
  CheckSources(graph, options.needs_weights, diagnostics);
  Compilation unit{.graph = std::move(graph), .options = options, .has_fixed_shapes = fixed_shapes};
  HEARTH_TRY(SimplifyPart(unit));
  diagnostics.Add(OfRemainingNodes(unit.graph, unit.evaluation.problems));
  if (diagnostics.ok()) HEARTH_TRY(RunPhase(Phase::kFinishGeneric, unit));
  return std::move(unit.graph);
}

Result<std::optional<LiftedDecoder>> CompileCrossDecoder(Graph graph, ValueId encoder_output,
                                                         int context_length,
                                                         const CompileOptions& options,
                                                         Diagnostics& diagnostics) {
  Compilation unit{.graph = std::move(graph),
                   .options = options,
                   .context_length = context_length,
                   .encoder_output = encoder_output};
  HEARTH_TRY(SimplifyPart(unit));
  auto lifted = TryLifting(std::move(unit));
  if (!lifted) {
    diagnostics.Add(lifted.error());
    return std::nullopt;
  }
  HEARTH_TRY(RunPhase(Phase::kFinishFused, *lifted));
  return LiftedDecoder{std::move(lifted->graph), *lifted->context_length};
}

}  // namespace hearth
