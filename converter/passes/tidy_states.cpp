// Exporters' habits in declaring a decoder's states.
#include <algorithm>
#include <charconv>

#include "converter/graph/kv_state.h"
#include "converter/graph/sample_inputs.h"
#include "converter/passes/evaluate.h"
#include "converter/passes/passes.h"

namespace hearth {
namespace {

void FixSizesWrittenAsNames(Value& input) {
  for (size_t axis = 0; axis < input.axis_names.size(); ++axis) {
    const std::string& name = input.axis_names[axis];
    int size = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), size);
    if (error == std::errc() && end == name.data() + name.size() && size > 0)
      (*input.shape)[axis] = size;
  }
}

// Removes an integer scalar that goes in and comes out, and that no other output depends on.
void DropIfIdle(Graph& graph, ValueId counter) {
  std::vector<bool> depends(graph.values.size());
  depends[counter] = true;
  for (const Node& node : graph.nodes) {
    if (std::ranges::none_of(node.inputs, [&](ValueId id) { return id != kNone && depends[id]; }))
      continue;
    if (node.op != "Identity" && node.op != "Add") return;
    if (node.Output(0) != kNone) depends[node.outputs[0]] = true;
  }
  const auto is_dependent = [&](ValueId id) { return depends[id]; };
  if (std::ranges::count_if(graph.outputs, is_dependent) != 1 || graph.outputs.size() == 1) return;
  const auto output = std::ranges::find_if(graph.outputs, is_dependent);
  graph.output_names.erase(graph.output_names.begin() + (output - graph.outputs.begin()));
  graph.outputs.erase(output);
  std::erase(graph.inputs, counter);
  RemoveDeadNodes(graph);
}

}  // namespace

Status FixHeadSizes(Graph& graph, const OperatorSet& operators, const OpContext& context) {
  const auto is_open = [&](const KvState& state) {
    return state.node->op == "Concat" && state.node->inputs.size() == 2 &&
           graph.values[state.past].shape->back() == kOpenDimension;
  };
  if (!TakesTokens(graph)) return {};
  // A layer's shapes are unknown until the caches before it fit.
  for (std::vector<KvState> states = FindKvState(graph); std::ranges::any_of(states, is_open);) {
    const KvState& state = *std::ranges::find_if(states, is_open);
    Graph evaluated = graph;
    HEARTH_TRY(FoldViews(evaluated));
    Evaluate(evaluated, operators, context);
    const std::optional<Shape>& fresh = evaluated.values[state.node->inputs[1]].shape;
    const std::vector<std::string> names = graph.values[state.past].axis_names;
    if (!fresh || fresh->size() != 4 || fresh->back() <= 0 || names.size() != 4 || names[3].empty())
      break;
    for (const KvState& other : states) {
      Value& past = graph.values[other.past];
      if (is_open(other) && past.axis_names.size() == 4 && past.axis_names[3] == names[3])
        past.shape->back() = fresh->back();
    }
  }
  return {};
}

Status TidyStates(Graph& graph) {
  const auto is_state = [&](ValueId id) {
    const Value& input = graph.values[id];
    return IsFloat(input.type) && input.shape && input.shape->size() > 2 &&
           (input.name.find("cache") != std::string::npos ||
            input.name.find("past") != std::string::npos);
  };
  if (std::ranges::none_of(graph.inputs, is_state) || !TakesTokens(graph)) return {};
  for (const ValueId id : std::vector(graph.inputs)) {
    Value& input = graph.values[id];
    if (is_state(id)) FixSizesWrittenAsNames(input);
    if (input.type == ElementType::kInt64 && input.shape == Shape()) DropIfIdle(graph, id);
  }
  return Verify(graph);
}

}  // namespace hearth
