#include "converter/compile/compile.h"

#include <algorithm>
#include <set>

#include "converter/graph/kv_state.h"
#include "converter/graph/sample_inputs.h"
#include "converter/lift/lift.h"
#include "converter/passes/evaluate.h"
#include "converter/passes/experts.h"
#include "converter/passes/passes.h"
#include "engine/generic/ops/attention.h"
#include "engine/kernels/kernel_set.h"

namespace hearth {
namespace {

// What is wrong with an input or a weight, if anything.
std::optional<Problem> CheckSource(const Value& value) {
  if (value.is_input && BitsOf(value.type) == 0) {
    return Problem{.stage = stage::kOperator,
                   .reason = fmt::format("input {} is {}, which is not implemented", value.name,
                                         value.type == ElementType::kUndefined
                                             ? "a sequence, a map or an optional"
                                             : Name(value.type))};
  }
  if (value.is_input && value.shape) {
    Shape least = *value.shape;
    std::ranges::replace(least, kOpenDimension, 1);
    if (const Status fits = CheckShape(least); !fits) {
      return Problem{.stage = stage::kShapes,
                     .reason = fmt::format("input {}: {}", value.name, fits.error().message)};
    }
  }
  if (!value.constant || !value.constant->absence) return std::nullopt;
  const Error& error = *value.constant->absence;
  return Problem{
      .stage = error.code == ErrorCode::kUnsupported ? stage::kOperator : stage::kWeights,
      .reason = fmt::format("weight {}: {}", value.name, error.message)};
}

// Each is blamed on the first node that reads it.
void CheckSources(const Graph& graph, bool needs_weights, Report& report) {
  std::set<ValueId> seen;
  std::vector<ValueId> missing;
  const auto check = [&](ValueId id, const Node& reader) {
    if (id == kNone || !seen.insert(id).second) return;
    const Value& value = graph.values[id];
    const std::optional<Problem> problem = CheckSource(value);
    if (!problem) return;
    if (!needs_weights && value.constant && value.constant->absence->code == ErrorCode::kNotFound) {
      missing.push_back(id);
    } else {
      report.problems.push_back(reader.ProblemAt(problem->stage, problem->reason));
    }
  };
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) check(id, node);
  }
  for (const ValueId id : graph.inputs) check(id, {});
  for (const ValueId id : graph.outputs) check(id, {});
  if (missing.empty()) return;
  report.warnings.push_back(
      fmt::format("converting will need weight {}{}", graph.values[missing[0]].name,
                  missing.size() > 1 ? fmt::format(" and {} more", missing.size() - 1) : ""));
}

// Less those in a branch that turned out never to be taken.
std::vector<Problem> OfRemainingNodes(const Graph& graph, std::vector<Problem> problems) {
  std::set<int> origins;
  for (const Node& node : graph.nodes) origins.insert(node.origin);
  std::erase_if(problems,
                [&](const Problem& problem) { return !origins.contains(problem.origin); });
  return problems;
}

// A node that shows that the graph is a decoder, and so that lifting it should succeed.
const Node* FirstCache(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.op == "com.microsoft.GroupQueryAttention") return &node;
  }
  const std::vector<KvState> state = FindKvState(graph);
  return state.empty() ? nullptr : state[0].node;
}

// Less those that are blamed on the node of one in `known`.
std::vector<Problem> Without(std::vector<Problem> problems, std::span<const Problem> known) {
  std::set<int> origins;
  for (const Problem& problem : known) origins.insert(problem.origin);
  origins.erase(kNone);
  std::erase_if(problems, [&](const Problem& problem) { return origins.contains(problem.origin); });
  return problems;
}

void Add(std::span<const Problem> problems, Report& report) {
  report.problems.insert(report.problems.end(), problems.begin(), problems.end());
}

void NoteLifted(const LiftedDecoder& lifted, const ModelConfig& config, Report& report) {
  report.fused = report.generates = true;
  report.context_length = lifted.context_length;
  if (lifted.context_length >= config.context_length.value_or(0)) return;
  report.warnings.push_back(fmt::format(
      "the context is {} tokens, not the {} that the configuration gives: there the "
      "graph's positions end or start to depend on the total length, or its masks can be "
      "checked no further",
      lifted.context_length, *config.context_length));
}

// A check reads no weights, so it takes a graph with a cache for one that generates.
std::optional<GenericDecoderInfo> TryGenerating(const Graph& graph, const CompileOptions& options,
                                                Report& report) {
  const int context = options.config.context_length.value_or(kDefaultContextLength);
  const bool has_cache = FirstCache(graph) != nullptr;
  std::optional<GenericDecoderInfo> decoder;
  if (options.needs_weights) {
    // No bit of the package comes from these runs.
    OpContext fastest = options.context;
    fastest.kernels = &SupportedKernelSets().front();
    Result<GenericDecoderInfo> found =
        FindGenericDecoder(graph, context, options.operators, fastest);
    if (found) decoder = std::move(*found);
    if (!found && has_cache) {
      report.warnings.push_back("the package runs on tensors, but does not generate: " +
                                found.error().message);
    }
  }
  if (decoder && decoder->states.empty()) {
    report.warnings.emplace_back(
        "the graph has no past that Hearth can keep, so each token runs the whole text again");
  }
  report.generates = options.needs_weights ? decoder.has_value() : has_cache;
  if (report.generates) report.context_length = context;
  return decoder;
}

// A state of a fixed size is stored once for each KV page, which a whole window is too large for.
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

// Only a decoder was expected to lift.
void ReportObstacles(const Graph& graph, std::vector<Problem> obstacles, Report& report) {
  const Node* cache = FirstCache(graph);
  if (cache == nullptr && !report.generates) return;
  for (Problem& obstacle : obstacles) {
    if (obstacle.origin == kNone && cache != nullptr)
      obstacle = cache->ProblemAt(stage::kLift, obstacle.reason);
  }
  Add(Without(std::move(obstacles), report.problems), report);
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

Status FinishDecoder(Graph& graph, Quantization quantization) {
  for (const auto pass :
       {FuseRotary, SplitProducts, FuseActivations, KeepSampledRows, ShareMatrices}) {
    HEARTH_TRY(pass(graph));
  }
  ChooseFormats(graph, quantization);
  return MergeProducts(graph);
}

Status FinishGeneric(Graph& graph, Quantization quantization) {
  HEARTH_TRY(
      PackWeights(graph, quantization == Quantization::kQ8 || quantization == Quantization::kQ4));
  HEARTH_TRY(ShareMatrices(graph));
  ChooseGenericFormats(graph, quantization);
  return FusePatterns(graph);
}

Result<Evaluation> Simplify(Graph& graph, const CompileOptions& options) {
  HEARTH_TRY(FoldViews(graph));
  Evaluation evaluation = Evaluate(graph, options.operators, options.context);
  HEARTH_TRY(FoldViews(graph));
  HEARTH_ASSIGN(const bool fused, FuseExpertLoops(graph, options.operators, options.context));
  // The shapes after a loop were unknown.
  if (fused) evaluation = Evaluate(graph, options.operators, options.context);
  return Evaluation{OfRemainingNodes(graph, std::move(evaluation.problems)),
                    OfRemainingNodes(graph, std::move(evaluation.doubts))};
}

Result<Compiled> TakeBestPath(Compiled compiled, const CompileOptions& options, Report& report) {
  Graph& graph = compiled.graph;
  HEARTH_ASSIGN(const Evaluation evaluation, Simplify(graph, options));
  auto lifted =
      LiftDecoder(graph, options.config.context_length, options.operators, options.context);
  if (lifted) {
    NoteLifted(*lifted, options.config, report);
    graph = std::move(lifted->graph);
    HEARTH_TRY(FinishDecoder(graph, options.quantization));
    return compiled;
  }
  Add(evaluation.problems, report);
  for (const Problem& doubt : evaluation.doubts) {
    report.warnings.push_back("with sample sizes for the open dimensions, " + Describe(doubt));
  }
  report.kv_bytes_per_token = KvBytesPerToken(graph);
  if (report.ok())
    compiled.generic_decoder = TryGenerating(WithGrowingCaches(graph), options, report);
  if (report.generates) graph = WithGrowingCaches(std::move(graph));
  ReportObstacles(graph, std::move(lifted.error()), report);
  const bool by_default = report.generates && options.quantization == Quantization::kAuto;
  if (report.ok())
    HEARTH_TRY(FinishGeneric(graph, by_default ? Quantization::kQ8 : options.quantization));
  return compiled;
}

// Gives nothing for a graph that does not generate: any other keeps its own arithmetic.
Result<std::optional<Compiled>> AsQuantizedDecoder(Graph graph, const CompileOptions& options,
                                                   Report& report) {
  const auto embeds = [&](ValueId id) { return UsesOf(graph, id).table_rows > 0; };
  const auto quantizes = [](const Node& node) {
    return node.op == "DequantizeLinear" || node.op == "MatMulInteger";
  };
  if (std::ranges::none_of(graph.nodes, quantizes) || std::ranges::none_of(graph.inputs, embeds))
    return std::nullopt;
  HEARTH_TRY(FoldViews(graph));
  HEARTH_ASSIGN(const bool unrounded, UnroundActivations(graph));
  Graph reference = graph;
  HEARTH_ASSIGN(const bool kept, KeepQuantizedWeights(graph));
  if (!unrounded && !kept) return std::nullopt;
  Report trial = report;
  HEARTH_ASSIGN(Compiled compiled,
                TakeBestPath({std::move(graph), std::move(reference)}, options, trial));
  if (!trial.generates) return std::nullopt;
  report = std::move(trial);
  if (unrounded) {
    report.warnings.emplace_back(
        "the graph rounds its activations with one scale for a whole step, and the package does "
        "not, so its logits are closer to the float model's than ONNX Runtime's are");
  }
  return compiled;
}

// Equal weights must stay equal in all of a package's graphs, so each keeps its integers.
Result<Evaluation> SimplifyPart(Graph& graph, const CompileOptions& options) {
  HEARTH_TRY(FoldViews(graph));
  HEARTH_TRY(UnroundActivations(graph));
  HEARTH_TRY(KeepQuantizedWeights(graph));
  return Simplify(graph, options);
}

}  // namespace

Result<Graph> CompilePart(Graph graph, const CompileOptions& options, Report& report,
                          bool fixed_shapes) {
  CheckSources(graph, options.needs_weights, report);
  HEARTH_ASSIGN(const Evaluation evaluation, SimplifyPart(graph, options));
  Add(evaluation.problems, report);
  if (!report.ok()) return graph;
  if (fixed_shapes) HEARTH_TRY(FuseAttention(graph));
  HEARTH_TRY(FinishGeneric(graph, options.quantization));
  return graph;
}

Result<std::optional<LiftedDecoder>> CompileCrossDecoder(Graph graph, ValueId encoder_output,
                                                         int context_length,
                                                         const CompileOptions& options,
                                                         Report& report) {
  HEARTH_TRY(SimplifyPart(graph, options));
  auto lifted =
      LiftDecoder(graph, context_length, options.operators, options.context, encoder_output);
  if (!lifted) {
    Add(lifted.error(), report);
    return std::nullopt;
  }
  HEARTH_TRY(FinishDecoder(lifted->graph, options.quantization));
  return std::move(*lifted);
}

Result<Compiled> Compile(Graph graph, const CompileOptions& options, Report& report) {
  CheckSources(graph, options.needs_weights, report);
  HEARTH_ASSIGN(const std::vector<Problem> left, LowerMixtures(graph, options.config.for_cuda));
  HEARTH_ASSIGN(std::optional<Compiled> compiled, AsQuantizedDecoder(graph, options, report));
  if (!compiled) {
    HEARTH_ASSIGN(compiled, TakeBestPath({graph, graph}, options, report));
  }
  // The generic path knows no MoE node, and has said only that.
  report.problems = Without(std::move(report.problems), left);
  Add(left, report);
  return std::move(*compiled);
}

}  // namespace hearth
