#include "converter/graph/sample_inputs.h"

#include <algorithm>

#include "converter/graph/kv_state.h"
#include "engine/generic/ops/op_tables.h"

namespace hearth {
namespace {

// The inputs through which operators take positions.
constexpr std::pair<std::string_view, size_t> kPositionInputs[] = {
    {"RotaryEmbedding", 3},
    {"com.microsoft.GroupQueryAttention", 9},
    {"com.microsoft.MRotaryEmbedding", 1},
    {"com.microsoft.RotaryEmbedding", 1},
};

// Of the table that the node looks up its first or its second input in, or 0.
int64_t RowsIndexed(const Graph& graph, const Node& node, bool by_first, bool by_second) {
  if (node.op == op::kLookup && by_first && node.Input(1) != kNone &&
      graph.values[node.inputs[1]].matrix) {
    return graph.values[node.inputs[1]].matrix->rows();
  }
  if ((node.op != "Gather" && node.op != "com.microsoft.GatherBlockQuantized") || !by_second)
    return 0;
  const auto& table = node.inputs[0] != kNone ? graph.values[node.inputs[0]].shape : std::nullopt;
  // A computed table may have no shape yet, but it surely has two rows.
  return table && !table->empty() && node.Int("axis", 0) == 0 ? table->front() : 2;
}

}  // namespace

InputUses UsesOf(const Graph& graph, ValueId input) {
  std::vector<bool> carries(graph.values.size());
  carries[input] = true;
  // A mask and a row of positions differ only in what callers agree to put in them, and all
  // exporters say that in the name.
  const auto named = [&](std::string_view part) {
    return graph.values[input].name.find(part) != std::string::npos;
  };
  InputUses uses{.mask = named("mask"),
                 .positions = named("position"),
                 .keeps_logits = named("logits_to_keep")};
  for (const Node& node : graph.nodes) {
    const auto at = [&](size_t index) {
      return node.Input(index) != kNone && carries[node.inputs[index]];
    };
    const bool relabels = node.op == "Cast" || node.op == "Reshape" || node.op == "Identity" ||
                          node.op == "Unsqueeze";
    if (node.op == op::kGate && at(1)) carries[node.outputs[0]] = true;
    if (relabels && at(0) && node.Output(0) != kNone) carries[node.outputs[0]] = true;
    for (const auto& [op, index] : kPositionInputs) uses.positions |= node.op == op && at(index);
    const int64_t rows = RowsIndexed(graph, node, at(0), at(1));
    if (rows == 0) continue;
    uses.table_rows = uses.table_rows == 0 ? rows : std::min(uses.table_rows, rows);
  }
  return uses;
}

bool TakesTokens(const Graph& graph) {
  return std::ranges::any_of(graph.inputs, [&](ValueId id) {
    return !IsFloat(graph.values[id].type) && UsesOf(graph, id).table_rows > 0;
  });
}

Role RoleOf(const Graph& graph, ValueId input) {
  const Value& value = graph.values[input];
  const InputUses uses = UsesOf(graph, input);
  if (uses.mask) return Role::kMask;
  if (uses.positions) return Role::kPositions;
  if (IsFloat(value.type)) return Role::kState;
  if (ChoosesCachedBranch(value)) return Role::kOnes;
  if (uses.keeps_logits || value.name.find("token_type") != std::string::npos) return Role::kZeros;
  return uses.table_rows > 0 ? Role::kTokens : Role::kNamed;
}

std::map<ValueId, Shape> SampleShapes(const Graph& graph, int64_t length) {
  std::vector<bool> past(graph.values.size());
  for (const KvState& state : FindKvState(graph)) past[state.past] = true;
  std::map<ValueId, Shape> shapes;
  for (const ValueId id : graph.inputs) {
    if (!graph.values[id].shape) continue;
    Shape& shape = shapes[id] = *graph.values[id].shape;
    // Positions on several axes have those axes first.
    const size_t batch = shape.size() == 3 && shape[0] > 1 && UsesOf(graph, id).positions ? 1 : 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == kOpenDimension)
        shape[axis] = axis == batch ? 1 : past[id] && axis == 2 ? 0 : length;
    }
  }
  return shapes;
}

SampleRule SampleRuleFor(const Graph& graph, ValueId input, const Shape& shape) {
  using Fill = SampleRule::Fill;
  if (IsFloat(graph.values[input].type)) return {shape, Fill::kFractions};
  const InputUses uses = UsesOf(graph, input);
  if (uses.positions) return {shape, Fill::kPositions};
  if (uses.table_rows > 0 && !uses.mask)
    return {shape, Fill::kIds, static_cast<uint32_t>(uses.table_rows)};
  return {shape, uses.keeps_logits ? Fill::kZeros : Fill::kOnes};
}

}  // namespace hearth
