#include "converter/compile.h"

#include <algorithm>
#include <set>

#include "converter/graph/kv_state.h"
#include "converter/passes/evaluate.h"
#include "converter/passes/passes.h"

namespace hearth {
namespace {

// What is wrong with an input or a weight, if anything.
std::optional<Problem> CheckSource(const Value& value) {
  if (value.is_input && BitsOf(value.type) == 0) {
    return Problem{.stage = stage::kOperator,
                   .reason = fmt::format("input {} is {}, which is not implemented", value.name,
                                         value.type == ElementType::kUndefined ? "a sequence, a map or an optional" : Name(value.type))};
  }
  if (!value.constant || !value.constant->absence) return std::nullopt;
  const Error& error = *value.constant->absence;
  return Problem{.stage = error.code == ErrorCode::kUnsupported ? stage::kOperator : stage::kWeights,
                 .reason = fmt::format("weight {}: {}", value.name, error.message)};
}

// Each is blamed on the first node that reads it.
void CheckSources(const Graph& graph, bool needs_weights, Report& report) {
  std::set<ValueId> seen;
  int missing = 0;
  const auto check = [&](ValueId id, const Node& reader) {
    if (id == kNone || !seen.insert(id).second) return;
    const Value& value = graph.values[id];
    const std::optional<Problem> problem = CheckSource(value);
    if (!problem) return;
    if (!needs_weights && value.constant && value.constant->absence->code == ErrorCode::kNotFound) {
      ++missing;
    } else {
      report.problems.push_back(reader.ProblemAt(problem->stage, problem->reason));
    }
  };
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) check(id, node);
  }
  for (const ValueId id : graph.inputs) check(id, {});
  for (const ValueId id : graph.outputs) check(id, {});
  if (missing > 0) report.warnings.push_back(fmt::format("{} weights are not there yet; converting needs them", missing));
}

// Less those in a branch that turned out never to be taken.
std::vector<Problem> OfRemainingNodes(const Graph& graph, std::vector<Problem> problems) {
  std::set<int> origins;
  for (const Node& node : graph.nodes) origins.insert(node.origin);
  std::erase_if(problems, [&](const Problem& problem) { return !origins.contains(problem.origin); });
  return problems;
}

const Node* FirstAttention(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.op == "com.microsoft.GroupQueryAttention") return &node;
  }
  const std::vector<KvState> state = FindKvState(graph);
  return state.empty() ? nullptr : state[0].node;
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
  for (const auto pass : {SplitProducts, FuseActivations, KeepSampledRows, ShareMatrices}) {
    HEARTH_TRY(pass(graph));
  }
  ChooseFormats(graph, quantization);
  return MergeProducts(graph);
}

Status FinishGeneric(Graph& graph, Quantization quantization) {
  HEARTH_TRY(PackWeights(graph, quantization));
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

  if (const Node* attention = FirstAttention(graph)) {
    Graph lifted = graph;
    std::vector<Problem> obstacles = LiftDecoder(lifted, *attention);
    if (obstacles.empty()) {
      report.fused = true;
      graph = std::move(lifted);
      return FinishDecoder(graph, options.quantization);
    }
    std::set<int> refused;
    for (const Problem& problem : problems) refused.insert(problem.origin);
    std::erase_if(obstacles, [&](const Problem& problem) { return refused.contains(problem.origin); });
    report.problems.insert(report.problems.end(), obstacles.begin(), obstacles.end());
  }
  report.problems.insert(report.problems.end(), problems.begin(), problems.end());
  for (const Problem& doubt : OfRemainingNodes(graph, evaluation.doubts)) {
    report.warnings.push_back("with sample sizes for the open dimensions, " + Describe(doubt));
  }
  report.kv_bytes_per_token = KvBytesPerToken(graph);
  return report.ok() ? FinishGeneric(graph, options.quantization) : Status();
}

}  // namespace hearth
