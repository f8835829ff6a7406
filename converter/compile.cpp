#include "converter/compile.h"

#include <algorithm>
#include <set>

#include "converter/graph/kv_state.h"
#include "converter/lift/lift.h"
#include "converter/passes/evaluate.h"
#include "converter/passes/passes.h"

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

// Gives whether it did. Only a graph that has a cache gets problems from that.
bool Lift(Graph& graph, const CompileOptions& options, std::span<const Problem> known,
          Report& report) {
  auto lifted = LiftDecoder(graph, options.stated_context, options.operators, options.context);
  if (lifted) {
    graph = std::move(lifted->graph);
    report.context_length = lifted->context_length;
    if (lifted->context_length < options.stated_context.value_or(0)) {
      report.warnings.push_back(
          fmt::format("the context is {} tokens, not the {} that the configuration gives: there "
                      "the graph's positions end, or "
                      "start to depend on the total length",
                      lifted->context_length, *options.stated_context));
    }
    return true;
  }
  const Node* cache = FirstCache(graph);
  for (const Problem& obstacle : lifted.error()) {
    const auto same = [&](const Problem& problem) { return problem.origin == obstacle.origin; };
    if (cache == nullptr || std::any_of(known.begin(), known.end(), same)) continue;
    report.problems.push_back(
        obstacle.origin == kNone ? cache->ProblemAt(stage::kLift, obstacle.reason) : obstacle);
  }
  return false;
}

uint64_t KvBytesPerToken(const Graph& graph) {
  uint64_t bytes = 0;
  for (const KvState& state : FindKvState(graph)) {
    const Value& present = graph.values[state.present];
    if (!present.shape || present.shape->size() != 4) continue;
    bytes += *StorageBytes(HeldAs(present.type), {(*present.shape)[1], (*present.shape)[3]});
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

}  // namespace

Status Compile(Graph& graph, const CompileOptions& options, Report& report) {
  CheckSources(graph, options.needs_weights, report);
  HEARTH_TRY(FoldViews(graph));
  const Evaluation evaluation = Evaluate(graph, options.operators, options.context);
  HEARTH_TRY(FoldViews(graph));
  const std::vector<Problem> problems = OfRemainingNodes(graph, evaluation.problems);

  report.fused = Lift(graph, options, problems, report);
  if (report.fused) return FinishDecoder(graph, options.quantization);
  report.problems.insert(report.problems.end(), problems.begin(), problems.end());
  for (const Problem& doubt : OfRemainingNodes(graph, evaluation.doubts)) {
    report.warnings.push_back("with sample sizes for the open dimensions, " + Describe(doubt));
  }
  report.kv_bytes_per_token = KvBytesPerToken(graph);
  return report.ok() ? FinishGeneric(graph, options.quantization) : Status();
}

}  // namespace hearth
