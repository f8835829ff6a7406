#include "converter/network/node_kinds.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace hearth {
namespace {

const Constant* SingleElement(const Graph& graph, ValueId id) {
  const Constant* constant = id != kNone ? graph.values[id].constant.get() : nullptr;
  return constant != nullptr && constant->size() == 1 ? constant : nullptr;
}

}  // namespace

bool IsElementwise(const Node& node) {
  static const std::set<std::string_view> kOperators = {"Abs",
                                                        "Add",
                                                        "Cast",
                                                        "Ceil",
                                                        "Celu",
                                                        "Clip",
                                                        "Cos",
                                                        "Div",
                                                        "Elu",
                                                        "Equal",
                                                        "Erf",
                                                        "Exp",
                                                        "Floor",
                                                        "Gelu",
                                                        "Greater",
                                                        "HardSigmoid",
                                                        "HardSwish",
                                                        "Identity",
                                                        "LeakyRelu",
                                                        "Less",
                                                        "Log",
                                                        "Max",
                                                        "Mean",
                                                        "Min",
                                                        "Mish",
                                                        "Mul",
                                                        "Neg",
                                                        "PRelu",
                                                        "Pow",
                                                        "Reciprocal",
                                                        "Relu",
                                                        "Round",
                                                        "Selu",
                                                        "Sigmoid",
                                                        "Sign",
                                                        "Sin",
                                                        "Softplus",
                                                        "Softsign",
                                                        "Sqrt",
                                                        "Sub",
                                                        "Sum",
                                                        "Swish",
                                                        "Tanh",
                                                        "ThresholdedRelu",
                                                        "Where",
                                                        "com.microsoft.Gelu",
                                                        "com.microsoft.QuickGelu"};
  return kOperators.contains(node.op) && node.outputs.size() == 1;
}

bool MovesElements(const Node& node) {
  static const std::set<std::string_view> kOperators = {
      "DepthToSpace", "Expand", "Flatten", "Gather", "Identity",  "Reshape",  "Slice",
      "SpaceToDepth", "Split",  "Squeeze", "Tile",   "Transpose", "Unsqueeze"};
  if (node.op == "MaxPool") return node.Output(1) == kNone;
  if (node.op == "Resize" || node.op == "Upsample") {
    return node.Text("mode", "nearest") == "nearest" &&
           node.Text("coordinate_transformation_mode", "") != "tf_crop_and_resize";
  }
  return kOperators.contains(node.op);
}

bool IsOneNumber(const GraphEditor& editor, ValueId id) {
  const auto is_plain = [&](ValueId operand) {
    const Value& value = editor.value(operand);
    if (value.constant) return value.constant->size() == 1 && editor.RankOf(operand) <= 1;
    const Node* quantizer = editor.Producer(operand, "DynamicQuantizeLinear");
    return (quantizer != nullptr && operand != quantizer->outputs[0]) ||
           (value.fixed_rank && value.shape == Shape());
  };
  const Node* product = editor.Producer(id, "Mul");
  return is_plain(id) || (product != nullptr && std::ranges::all_of(product->inputs, is_plain));
}

std::optional<float> NumberOf(const Graph& graph, ValueId id) {
  const Constant* constant = SingleElement(graph, id);
  if (constant == nullptr || HeldAs(constant->type) != ElementType::kFloat32) return std::nullopt;
  return constant->Floats()[0];
}

std::optional<std::vector<int64_t>> IntsOf(const Graph& graph, const Node& node,
                                           std::string_view attribute, size_t input) {
  if (node.Input(input) == kNone)
    return std::vector(node.Ints(attribute).begin(), node.Ints(attribute).end());
  const auto& constant = graph.values[node.inputs[input]].constant;
  if (!constant) return std::nullopt;
  return constant->Ints();
}

std::optional<Bounds> BoundsOf(const Graph& graph, const Node& node) {
  if (node.op == "Relu") return Bounds{0, INFINITY};
  if (node.op != "Clip") return std::nullopt;
  const auto bound = [&](std::string_view name, size_t input, float fallback) {
    return node.Has(name) || node.Input(input) == kNone ? node.Float(name, fallback)
                                                        : NumberOf(graph, node.inputs[input]);
  };
  const std::optional<float> min = bound("min", 1, -INFINITY), max = bound("max", 2, INFINITY);
  if (!min || !max || !(*min <= *max)) return std::nullopt;
  return Bounds{*min, *max};
}

std::optional<double> PadValueOf(const Graph& graph, const Node& node) {
  if (node.op != "Pad" || node.Text("mode", "constant") != "constant") return std::nullopt;
  if (node.Input(2) == kNone) return node.Float("value", 0);
  const Constant* value = SingleElement(graph, node.inputs[2]);
  if (value == nullptr) return std::nullopt;
  return value->Floats()[0];
}

std::optional<ByteQuantization> ByteQuantizationOf(const Graph& graph, const Node& node) {
  using enum ElementType;
  const bool quantizes = node.op == "QuantizeLinear";
  if (!quantizes && node.op != "DequantizeLinear") return std::nullopt;
  const Constant* zero = SingleElement(graph, node.Input(2));
  const std::optional<float> scale = NumberOf(graph, node.Input(1));
  if (!scale || !std::isnormal(*scale) || *scale < 0 ||
      graph.values[node.inputs[1]].type != kFloat32 ||
      (zero == nullptr && node.Input(2) != kNone) ||
      node.Int(quantizes ? "precision" : "output_dtype", 0) > static_cast<int>(kFloat32)) {
    return std::nullopt;
  }
  auto type = quantizes ? static_cast<ElementType>(node.Int("output_dtype", 0))
                        : graph.values[node.inputs[0]].type;
  if (type == kUndefined) type = zero != nullptr ? zero->type : quantizes ? kUint8 : kUndefined;
  if ((type != kUint8 && type != kInt8) || (zero != nullptr && zero->type != type))
    return std::nullopt;
  const int code = zero != nullptr ? static_cast<int>(zero->StoredInt(0)) : 0;
  return ByteQuantization{{*scale, type == kInt8 ? code + 128 : code}, type == kInt8};
}

Attributes RoundingAttributes(const Rounding& rounding) {
  Attributes attributes = {{"y_scale", FloatAttribute(rounding.scale)},
                           {"y_zero", IntAttribute(rounding.zero)}};
  if (rounding.lowest > 0 || rounding.highest < 255)
    attributes["y_range"] = Shape{rounding.lowest, rounding.highest};
  return attributes;
}

}  // namespace hearth
