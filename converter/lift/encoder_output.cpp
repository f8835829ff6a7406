#include "converter/lift/encoder_output.h"

#include <algorithm>

#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

// A padding mask hides nothing, since the encoder reads one text. Later probes confirm that.
bool IsUnmasked(const DeferredChecks::SlidingWindow& attention, const Probe& probe,
                DeferredChecks& checks) {
  const Visibility& visibility = attention.visibility;
  for (const Mask& mask : visibility.masks) {
    const std::optional<double> number = UniformValue(probe[mask.value]);
    if (!number || (*number != 0) != (mask.kind == Mask::kTrueShows)) return false;
    checks.uniform[mask.value] = {attention.reader, *number};
  }
  return !visibility.causal && visibility.window == 0;
}

}  // namespace

Lifted<void> MarkCrossAttention(Graph& lifted, ValueId encoder_output, const Probe& probe,
                                DeferredChecks& checks) {
  std::set<ValueId> of_encoder = {encoder_output};
  const auto remembered = [&](ValueId id) { return of_encoder.contains(id); };
  const auto of_tokens = [&](ValueId id) {
    return id != kNone && lifted.values[id].rows && !remembered(id);
  };
  for (Node& node : lifted.nodes) {
    if (std::ranges::none_of(node.inputs, remembered)) continue;
    if (node.op != op::kPagedAttention) {
      if (std::ranges::any_of(node.inputs, of_tokens) || node.op == op::kRotary)
        return Obstacle(node, "it mixes the encoder's states with tokens or positions");
      of_encoder.insert(node.outputs.begin(), node.outputs.end());
      continue;
    }
    const auto check = std::ranges::find(checks.windows, node.outputs[0],
                                         &DeferredChecks::SlidingWindow::attended);
    if (!of_tokens(node.inputs[0]) || !remembered(node.inputs[1]) || !remembered(node.inputs[2]) ||
        node.Input(3) != kNone || !IsUnmasked(*check, probe, checks)) {
      return Obstacle(node, "it is no plain attention of tokens to all of the encoder's states");
    }
    checks.windows.erase(check);
    node.op = op::kCrossAttention;
    node.attributes.erase("window");
  }
  lifted.inputs.push_back(encoder_output);
  return {};
}

Graph SplitOffCrossKv(Graph& decoder) {
  Graph cross_kv = decoder;
  cross_kv.inputs = {decoder.inputs.back()};
  decoder.inputs.pop_back();
  cross_kv.outputs.clear();
  for (Node& node : decoder.nodes) {
    if (node.op != op::kCrossAttention) continue;
    cross_kv.outputs.insert(cross_kv.outputs.end(), {node.inputs[1], node.inputs[2]});
    node.inputs.resize(1);
  }
  cross_kv.output_names.assign(cross_kv.outputs.size(), "");
  RemoveDeadNodes(cross_kv);
  RemoveDeadNodes(decoder);
  return cross_kv;
}

}  // namespace hearth
