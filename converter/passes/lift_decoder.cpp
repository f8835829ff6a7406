#include <algorithm>
#include <set>

#include "converter/passes/lift_rules.h"
#include "converter/passes/passes.h"
#include "engine/ops/operators.h"

namespace hearth {
namespace {

constexpr std::string_view kAttention = "com.microsoft.GroupQueryAttention";

// The outputs of attention nodes other than their first are the KV state, which pages replace.
Status KeepOnlyLogits(Graph& graph) {
  std::set<ValueId> state;
  bool attends = false;
  for (const Node& node : graph.nodes) {
    if (node.op != kAttention) continue;
    attends = true;
    state.insert({node.Output(1), node.Output(2)});
  }
  if (!attends) {
    return Fail(ErrorCode::kUnsupported,
                "only GroupQueryAttention is lifted. For the fused path, export with: python -m "
                "onnxruntime_genai.models.builder -m MODEL -o FOLDER -p fp32 -e cpu");
  }
  std::map<ValueId, std::string> names;
  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    names.emplace(graph.outputs[index], graph.output_names[index]);
  }
  std::erase_if(graph.outputs, [&](ValueId id) { return state.contains(id); });
  if (graph.outputs.empty()) return Fail(ErrorCode::kUnsupported, "the graph has no logits");
  // Hidden states may be outputs too, but the head is what is computed last.
  for (auto node = graph.nodes.rbegin(); graph.outputs.size() > 1 && node != graph.nodes.rend();
       ++node) {
    if (std::count(graph.outputs.begin(), graph.outputs.end(), node->Output(0)) > 0) {
      graph.outputs = {node->Output(0)};
    }
  }
  graph.outputs.resize(1);
  graph.output_names = {names.at(graph.outputs[0])};
  RemoveDeadNodes(graph);
  return {};
}

// Nodes that were left only because an earlier one failed are not problems of their own, and
// neither is the arithmetic on masks that a lifted attention would have dropped.
std::vector<Problem> ListProblems(const Graph& graph, std::span<const Rule> rules) {
  std::vector<bool> carries_data(graph.values.size());
  std::vector<bool> failed(graph.values.size());
  std::vector<Problem> problems;
  for (const Node& node : graph.nodes) {
    const auto any_input = [&](const std::vector<bool>& marks) {
      return std::any_of(node.inputs.begin(), node.inputs.end(),
                         [&](ValueId id) { return id != kNone && marks[id]; });
    };
    const bool lifted = node.Output(0) != kNone && graph.values[node.Output(0)].rows;
    const bool has_weights = std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) {
      return id != kNone && graph.values[id].constant && IsFloat(graph.values[id].constant->type);
    });
    const bool on_data = lifted || has_weights || any_input(carries_data);
    const bool known = std::any_of(rules.begin(), rules.end(),
                                   [&](const Rule& rule) { return rule.pattern.op == node.op; });
    if (on_data && !lifted && !(known && any_input(failed))) {
      problems.push_back(node.ProblemAt(stage::kLift, !node.refusal.empty() ? node.refusal
                                                      : known ? "the fused path lacks this use of the operator"
                                                              : "the fused path lacks the operator"));
    }
    for (const ValueId id : node.outputs) {
      if (id == kNone) continue;
      carries_data[id] = on_data;
      failed[id] = on_data && !lifted;
    }
  }
  return problems;
}

Status FindTokens(Graph& graph) {
  std::set<ValueId> tokens;
  for (const Node& node : graph.nodes) {
    if (node.op == op::kEmbed) tokens.insert(node.inputs[0]);
  }
  if (tokens.size() != 1) {
    return Fail(ErrorCode::kUnsupported, "the graph embeds {} of its inputs; Hearth needs one",
                tokens.size());
  }
  graph.inputs = {*tokens.begin()};
  return {};
}

Status Lift(Graph& graph, std::vector<Problem>& problems) {
  HEARTH_TRY(DropFloatCasts(graph));
  HEARTH_TRY(KeepOnlyLogits(graph));
  std::vector<Rule> rules;
  for (const auto& group : {ProductRules(), RowwiseRules(), AttentionRules()}) {
    rules.insert(rules.end(), group.begin(), group.end());
  }
  HEARTH_TRY(Rewrite(graph, rules));
  if (!graph.values[graph.outputs[0]].rows) {
    problems = ListProblems(graph, rules);
    return Fail(ErrorCode::kUnsupported, "the output does not come from an embedding of token ids");
  }
  // Reshapes became Identity nodes, which have now done their job of carrying a shape.
  HEARTH_TRY(DropFloatCasts(graph));
  return FindTokens(graph);
}

}  // namespace

std::vector<Problem> LiftDecoder(Graph& graph, const Node& first_attention) {
  std::vector<Problem> problems;
  const Status lifted = Lift(graph, problems);
  if (!lifted && problems.empty()) {
    problems.push_back(first_attention.ProblemAt(stage::kLift, lifted.error().message));
  }
  return problems;
}

}  // namespace hearth
