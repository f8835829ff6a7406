#include "converter/network/lower_convolutions.h"

#include <algorithm>

#include "converter/network/network.h"
#include "converter/network/node_kinds.h"
#include "engine/generic/ops/network_ops.h"

namespace hearth {
namespace {

// Moves the pads of a Pad before a convolution into the convolution's own. Returns its new input.
ValueId AbsorbPad(const GraphEditor& editor, const Node& conv, int rank,
                  const ProductOperands& operands, Attributes& attributes) {
  constexpr int64_t kMostPad = 1024;
  const Node* pad = editor.Producer(operands.x, "Pad");
  const Constant* zero = editor.ConstantOf(operands.zero);
  if (pad == nullptr || pad->Input(3) != kNone || (operands.zero != kNone && zero == nullptr) ||
      PadValueOf(editor.graph(), *pad) != (zero != nullptr ? zero->StoredInt(0) : 0) ||
      conv.Text("auto_pad", "").starts_with("SAME")) {
    return operands.x;
  }
  const Shape added = IntsOf(editor.graph(), *pad, "pads", 1).value_or(Shape());
  Shape pads(conv.Ints("pads").begin(), conv.Ints("pads").end());
  const int axes = rank - 2;
  if (pads.empty() || conv.Text("auto_pad", "") == "VALID") pads.assign(size_t{2} * axes, 0);
  if (std::ssize(added) != int64_t{2} * rank || std::ssize(pads) != int64_t{2} * axes)
    return operands.x;
  for (int at = 0; at < 2 * rank; ++at) {
    const int axis = at % rank - 2;
    if (added[at] < 0 || added[at] > (axis < 0 ? 0 : kMostPad)) return operands.x;
    if (axis < 0) continue;
    int64_t& own = pads[at / rank * axes + axis];
    if (own < 0 || own > kMostPad) return operands.x;
    own += added[at];
  }
  attributes.erase("auto_pad");
  attributes["pads"] = pads;
  return pad->inputs[0];
}

void DefineProduct(GraphEditor& editor, ValueId output, const Node& node, std::string_view op,
                   const ConvGeometry& geometry, const PackedWeights& weights,
                   const ProductOperands& operands, Attributes attributes) {
  attributes["channels"] = IntAttribute(geometry.groups * geometry.group_channels);
  attributes["outputs"] = IntAttribute(geometry.outputs);
  if (operands.keeps_integers) attributes["keeps_integers"] = IntAttribute(1);
  editor.Define(output, node, op,
                {operands.x, operands.scale, operands.bias, kNone, kNone, kNone, operands.zero,
                 editor.AddConstant(weights.weights), editor.AddConstant(weights.sums),
                 editor.AddConstant(weights.zeros)},
                std::move(attributes));
}

}  // namespace

ValueId AddLastValue(GraphEditor& editor, ElementType type, ValueId first, int rank) {
  const ValueId id = editor.AddValue(type, first);
  Value& last = editor.value(id);
  if (!last.shape || std::ssize(*last.shape) != rank) last.shape = Shape(rank, kOpenDimension);
  std::rotate(last.shape->begin() + 1, last.shape->begin() + 2, last.shape->end());
  last.fixed_rank = true;
  return id;
}

void DefineConvolution(GraphEditor& editor, ValueId output, const Node& node, int rank,
                       const ConvGeometry& geometry, const PackedWeights& weights,
                       ProductOperands operands) {
  Attributes attributes = node.attributes;
  attributes["kernel_shape"] =
      rank == 4 ? Shape{geometry.height, geometry.width} : Shape{geometry.width};
  attributes["method"] = std::string(weights.method);
  const ValueId x = AbsorbPad(editor, node, rank, operands, attributes);
  // Without a window the engine takes each pixel as a row, which is quicker to set up.
  if (const NodeInfo padded{.attributes = attributes};
      geometry.taps() == 1 && geometry.is_dense && weights.method == "patches" &&
      std::ranges::count(padded.Ints("pads"), 0) == std::ssize(padded.Ints("pads"))) {
    attributes = {{"group", IntAttribute(geometry.groups)}};
  }
  operands.x = editor.Define(AddLastValue(editor, editor.value(x).type, x, rank), node,
                             op::kChannelsLast, {x}, RankAttribute(rank));
  const ValueId y = AddLastValue(editor, editor.value(output).type, output, rank);
  DefineProduct(editor, y, node, operands.zero != kNone ? op::kIntegerConv : op::kConv2d, geometry,
                weights, operands, std::move(attributes));
  editor.Define(output, node, op::kChannelsFirst, {y}, RankAttribute(rank));
}

void DefineIntegerDense(GraphEditor& editor, ValueId output, const Node& node,
                        const ConvGeometry& geometry, const PackedWeights& weights,
                        const ProductOperands& operands) {
  DefineProduct(editor, output, node, op::kIntegerDense, geometry, weights, operands, {});
}

Status LowerConvolutions(Graph& graph, WeightCache& cache) {
  GraphEditor editor(graph);
  return editor.Run([&](const Node& node) {
    const Constant* weights = node.op == "Conv" ? editor.ConstantOf(node.inputs[1]) : nullptr;
    if (weights == nullptr || weights->shape.size() != 4) return false;
    const ElementType type = editor.value(node.inputs[1]).type;
    const std::optional<ConvGeometry> geometry = ConvGeometry::Of(node, weights->shape);
    if (!geometry || HeldAs(type) != ElementType::kFloat32) return false;
    const auto [packed, is_new] = cache.try_emplace({node.inputs[1], 0, *geometry});
    if (is_new) packed->second = PackFloatWeights(*geometry, *weights);
    ElementType& output_type = editor.value(node.outputs[0]).type;
    if (output_type == ElementType::kUndefined) output_type = type;
    DefineConvolution(editor, node.outputs[0], node, 4, *geometry, packed->second,
                      {.x = node.inputs[0], .bias = node.Input(2)});
    return true;
  });
}

}  // namespace hearth
