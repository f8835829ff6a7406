#include "converter/network/integer_weights.h"

#include <algorithm>

#include "converter/network/network.h"
#include "converter/network/node_kinds.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

bool IsConstant(const Graph& graph, ValueId id) {
  return id == kNone || graph.values[id].constant != nullptr;
}

bool IsView(const Graph& graph, const Node& node) {
  constexpr std::string_view kViews[] = {"Identity", "Reshape", "Squeeze", "Transpose",
                                         "Unsqueeze"};
  return std::ranges::count(kViews, node.op) > 0 && IsConstant(graph, node.Input(1));
}

// For each code, the index of its scale.
Result<Tensor> ScaleIndices(const OpCall& call, const Tensor& codes, int64_t count, int64_t axis) {
  HEARTH_ASSIGN(const int checked, CheckAxis(axis, codes.rank()));
  HEARTH_ASSIGN(Tensor indices, Iota(call, count));
  HEARTH_ASSIGN(indices, Convert(call, indices, ElementType::kInt32));
  HEARTH_ASSIGN(indices, AlongAxis(indices, codes, checked));
  return Expand(call, indices, codes.shape());
}

}  // namespace

std::optional<QuantizedConstant> QuantizedConstant::Behind(
    const Graph& graph, ValueId id, FunctionRef<const Node*(ValueId)> producer) {
  std::vector<const Node*> views;
  const Node* node = producer(id);
  for (; node != nullptr && IsView(graph, *node); node = producer(node->inputs[0]))
    views.push_back(node);
  if (node == nullptr || node->op != "DequantizeLinear" || node->Int("block_size", 0) != 0 ||
      node->Int("output_dtype", 0) > static_cast<int>(ElementType::kFloat32) ||
      !std::ranges::all_of(node->inputs, [&](ValueId input) { return IsConstant(graph, input); }) ||
      BitsOf(graph.values[node->inputs[0]].type) > 8 ||
      graph.values[node->inputs[1]].type != ElementType::kFloat32) {
    return std::nullopt;
  }
  return QuantizedConstant{node->inputs[0],      node->inputs[1],  node->Input(2),
                           node->Int("axis", 1), node->outputs[0], std::move(views)};
}

Result<IntegerWeights> QuantizedConstant::Read(const Graph& graph, bool by_columns,
                                               const OperatorSet& operators,
                                               const OpContext& context) const {
  const NodeInfo no_node;
  const OpCall call(no_node, context, {}, false);
  const auto tensor_of = [&](ValueId id) {
    return id != kNone ? graph.values[id].constant->ToTensor(context.memory) : Tensor();
  };
  const auto by_outputs = [&](Tensor x) -> Result<Tensor> {
    for (auto view = views.rbegin(); view != views.rend(); ++view) {
      HEARTH_ASSIGN(const CheckedNode checked, operators.Check(**view));
      std::vector<Tensor> inputs((*view)->inputs.size());
      inputs[0] = x;
      if (inputs.size() > 1) {
        HEARTH_ASSIGN(inputs[1], tensor_of((*view)->inputs[1]));
      }
      HEARTH_ASSIGN(const std::vector<Tensor> outputs, checked.Call(context, inputs));
      HEARTH_REQUIRE(!outputs.empty(), "its shape is missing");
      x = outputs[0];
    }
    return by_columns ? SwapAxes(call, x, 0, 1) : x;
  };
  const std::vector<float> given_scales =
      scales != kNone ? graph.values[scales].constant->Floats() : std::vector{1.0f};
  const Shape given_zeros = zeros != kNone ? graph.values[zeros].constant->Ints() : Shape{0};
  const size_t count = std::max(given_scales.size(), given_zeros.size());
  HEARTH_ASSIGN(Tensor stored, tensor_of(codes));
  // A check may lack the weights, and needs only their size.
  if (stored.shape_only()) {
    HEARTH_ASSIGN(stored, Filled(call, stored.type(), stored.shape(), 0));
  }
  HEARTH_REQUIRE(stored.size() > 0 && stored.element_bytes() == 1 &&
                     (zeros == kNone || graph.values[zeros].type == stored.type()) &&
                     (given_scales.size() == 1 || given_scales.size() == count) &&
                     (given_zeros.size() == 1 || given_zeros.size() == count),
                 "its scales or zero points do not fit");
  HEARTH_ASSIGN(const Tensor arranged, by_outputs(stored));
  Tensor indices;
  if (count > 1) {
    HEARTH_ASSIGN(
        indices,
        ScaleIndices(call, stored, static_cast<int64_t>(count), axis).and_then(by_outputs));
  }
  const int shift = stored.type() == ElementType::kUint8 ? 128 : 0;
  IntegerWeights weights{graph.values[codes].name, std::vector<int8_t>(arranged.size())};
  std::transform(arranged.data<uint8_t>(), arranged.data<uint8_t>() + arranged.size(),
                 weights.codes.begin(),
                 [=](uint8_t code) { return static_cast<int8_t>(code - shift); });
  const int64_t depth = Extent(arranged.shape(), 1);
  for (int64_t first = 0; first < arranged.size(); first += depth) {
    const int32_t* row = count > 1 ? indices.data<int32_t>() + first : nullptr;
    HEARTH_REQUIRE(row == nullptr || std::count(row, row + depth, *row) == depth,
                   "its scales vary within an output");
    weights.scales.push_back(given_scales[given_scales.size() > 1 ? *row : 0]);
    weights.zeros.push_back(static_cast<int32_t>(given_zeros[given_zeros.size() > 1 ? *row : 0]) -
                            shift);
  }
  return weights;
}

std::set<ValueId> DequantizedValues(const Graph& graph) {
  std::set<ValueId> values;
  for (const Node& node : graph.nodes) {
    if (node.op == "DequantizeLinear") values.insert(node.Output(0));
  }
  return values;
}

std::set<ValueId> IntegerOperands(const Graph& graph) {
  const std::vector<const Node*> producers = Producers(graph);
  const auto producer = [&](ValueId id) { return id != kNone ? producers[id] : nullptr; };
  std::set<ValueId> activations, operands;
  bool quantizes = false;
  for (const Node& node : graph.nodes) {
    const bool passes_on = MovesElements(node) || node.op == "Pad";
    if (passes_on ? activations.contains(node.inputs[0])
                  : node.op == "DequantizeLinear" && !IsConstant(graph, node.inputs[0]) &&
                        ByteQuantizationOf(graph, node)) {
      activations.insert(node.outputs.begin(), node.outputs.end());
    }
    quantizes = quantizes || node.op == "QuantizeLinear";
  }
  // A single number folds, so that its node can become part of a table.
  const auto keep_with_one_scale = [&](ValueId id) {
    const Node* node = producer(id);
    if (node != nullptr && node->op == "DequantizeLinear" && IsConstant(graph, node->inputs[0]) &&
        ByteQuantizationOf(graph, *node) && graph.values[node->inputs[0]].constant->size() > 1) {
      operands.insert(id);
    }
  };
  for (const Node& node : graph.nodes) {
    if (node.op == "Gather" && quantizes) keep_with_one_scale(node.inputs[0]);
    for (size_t side = 0; side < 2 && (node.op == "Add" || node.op == "Sub" || node.op == "Mul");
         ++side) {
      if (activations.contains(node.inputs[side])) keep_with_one_scale(node.inputs[1 - side]);
    }
    // No kernel takes weights on the left, so each run dequantizes them.
    if (node.op == "MatMul" && activations.contains(node.inputs[1])) {
      if (const auto weights = QuantizedConstant::Behind(graph, node.inputs[0], producer))
        operands.insert(weights->dequantized);
    }
    constexpr std::string_view kProducts[] = {"Conv", "ConvTranspose", "Gemm", "MatMul"};
    if (std::ranges::count(kProducts, node.op) == 0 || !activations.contains(node.inputs[0]))
      continue;
    if (const auto weights = QuantizedConstant::Behind(graph, node.inputs[1], producer))
      operands.insert(weights->dequantized);
  }
  return operands;
}

}  // namespace hearth
