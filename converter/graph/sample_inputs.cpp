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

// What the first convolution or STFT of a picture or a recording takes.
struct Signal {
  size_t spatial_axes;
  int64_t channels;
  bool channels_last;
};

// The input may be rescaled, padded or given a channel axis first, or have its channels moved.
std::optional<Signal> SignalOf(const Graph& graph, ValueId input) {
  constexpr std::string_view kPassing[] = {"Add",
                                           "Cast",
                                           "DequantizeLinear",
                                           "Div",
                                           "DynamicQuantizeLinear",
                                           "Identity",
                                           "Mul",
                                           "Pad",
                                           "QuantizeLinear",
                                           "Reshape",
                                           "Squeeze",
                                           "Sub",
                                           "Unsqueeze"};
  std::map<ValueId, bool> carriers = {{input, false}};  // Whether its channels were moved first.
  for (const Node& node : graph.nodes) {
    const bool commutes = node.op == "Add" || node.op == "Mul";
    const ValueId read = node.Input(commutes && !carriers.contains(node.Input(0)) ? 1 : 0);
    if (read == kNone || !carriers.contains(read)) continue;
    const bool moved = carriers.at(read);
    if (std::ranges::count(kPassing, node.op) > 0) carriers[node.Output(0)] = moved;
    const Shape order(node.Ints("perm").begin(), node.Ints("perm").end());
    if (node.op == "Transpose" && (order == Shape{0, 3, 1, 2} || order == Shape{0, 2, 1}))
      carriers[node.Output(0)] = true;
    if (node.op == "STFT") return Signal{1, 1, true};
    if (!node.op.ends_with("Conv") && node.op != "ConvInteger") continue;
    ValueId id = node.Input(node.op == "QLinearConv" ? 3 : 1);
    for (const Node& before : graph.nodes) {
      if (before.op == "DequantizeLinear" && before.Output(0) == id) id = before.Input(0);
    }
    if (id == kNone || !graph.values[id].constant || node.Int("group", 1) != 1) break;
    const Shape& kernel = graph.values[id].constant->shape;
    if (kernel.size() != 3 && kernel.size() != 4) break;
    return Signal{kernel.size() - 2, kernel[1], moved};
  }
  return std::nullopt;
}

// Gives the open axes of a picture or a recording the channels that its first convolution takes,
// and sizes that survive the strides of those that follow.
void GuessSignalSizes(const Graph& graph, ValueId input, Shape& shape) {
  constexpr int64_t kPictureSide = 224, kAudioSamples = 8000;
  if (std::ranges::count(shape, kOpenDimension) == 0 || shape.size() < 2) return;
  const std::optional<Signal> signal = SignalOf(graph, input);
  if (!signal) return;
  const auto [spatial, channels, channels_last] = *signal;
  const bool has_channels = shape.size() == spatial + 2;
  int64_t& given = channels_last ? shape.back() : shape[1];
  if (has_channels && given == kOpenDimension) given = channels;
  // Many channels are features, which are as long as any sequence.
  if (shape.size() <= spatial || channels > (spatial == 1 ? 2 : 4)) return;
  const auto end = shape.end() - (has_channels && channels_last ? 1 : 0);
  std::replace(end - static_cast<ptrdiff_t>(spatial), end, kOpenDimension,
               spatial == 1 ? kAudioSamples : kPictureSide);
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

void GuessOpenSizes(Graph& graph) {
  std::map<std::string, int64_t> guessed;  // By the axis' name, which a mask may share.
  for (const ValueId id : graph.inputs) {
    Value& input = graph.values[id];
    input.guessed_shape = input.shape.value_or(Shape());
    GuessSignalSizes(graph, id, input.guessed_shape);
    for (size_t axis = 0; axis < input.axis_names.size(); ++axis) {
      if (!input.axis_names[axis].empty() && input.guessed_shape[axis] != kOpenDimension)
        guessed[input.axis_names[axis]] = input.guessed_shape[axis];
    }
  }
  for (const ValueId id : graph.inputs) {
    Value& input = graph.values[id];
    for (size_t axis = 0; axis < input.axis_names.size(); ++axis) {
      const auto found = guessed.find(input.axis_names[axis]);
      if (found != guessed.end()) input.guessed_shape[axis] = found->second;
    }
  }
}

std::map<ValueId, Shape> SampleShapes(const Graph& graph, int64_t length) {
  std::vector<bool> past(graph.values.size());
  for (const KvState& state : FindKvState(graph)) past[state.past] = true;
  std::map<ValueId, Shape> shapes;
  for (const ValueId id : graph.inputs) {
    const Value& input = graph.values[id];
    if (!input.shape) continue;
    Shape& shape = shapes[id] = *input.shape;
    // Positions on several axes have those axes first.
    const size_t batch = shape.size() == 3 && shape[0] > 1 && UsesOf(graph, id).positions ? 1 : 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == kOpenDimension && input.guessed_shape.size() == shape.size())
        shape[axis] = input.guessed_shape[axis];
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
