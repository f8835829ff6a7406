#include "converter/lift/encoder_output.h"

#include <algorithm>

#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

bool IsUnmasked(const Visibility& visibility) {
  return visibility.masks.empty() && !visibility.causal && visibility.window == 0;
}

}  // namespace

Lifted<void> MarkCrossAttention(Graph& lifted, ValueId memory, Questions& questions) {
  std::set<ValueId> of_memory = {memory};
  const auto remembered = [&](ValueId id) { return of_memory.contains(id); };
  const auto of_tokens = [&](ValueId id) {
    return id != kNone && lifted.values[id].rows && !remembered(id);
  };
  for (Node& node : lifted.nodes) {
    if (std::ranges::none_of(node.inputs, remembered)) continue;
    if (node.op != op::kPagedAttention) {
      if (std::ranges::any_of(node.inputs, of_tokens) || node.op == op::kRotary)
        return Obstacle(node, "it mixes the encoder's states with tokens or positions");
      of_memory.insert(node.outputs.begin(), node.outputs.end());
      continue;
    }
    const auto question =
        std::ranges::find(questions.windows, node.outputs[0], &Questions::Window::attended);
    if (!of_tokens(node.inputs[0]) || !remembered(node.inputs[1]) || !remembered(node.inputs[2]) ||
        node.Input(3) != kNone || !IsUnmasked(question->visibility)) {
      return Obstacle(node, "it is no plain attention of tokens to all of the encoder's states");
    }
    questions.windows.erase(question);
    node.op = op::kCrossAttention;
    node.attributes.erase("window");
  }
  lifted.inputs.push_back(memory);
  return {};
}

Graph SplitOffMemory(Graph& decoder) {
  Graph memory = decoder;
  memory.inputs = {decoder.inputs.back()};
  decoder.inputs.pop_back();
  memory.outputs.clear();
  for (Node& node : decoder.nodes) {
    if (node.op != op::kCrossAttention) continue;
    memory.outputs.insert(memory.outputs.end(), {node.inputs[1], node.inputs[2]});
    node.inputs.resize(1);
  }
  memory.output_names.assign(memory.outputs.size(), "");
  RemoveDeadNodes(memory);
  RemoveDeadNodes(decoder);
  return memory;
}

}  // namespace hearth
