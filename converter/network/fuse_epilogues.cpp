// Each fusion copies the node before it, adds one step to its epilogue, and leaves the earlier copy
// dead. The copies share their weights, since a batch norm changes only the epilogue's scales.
#include <algorithm>

#include "converter/network/graph_editor.h"
#include "converter/network/network.h"
#include "converter/network/node_kinds.h"
#include "engine/generic/ops/network_ops.h"
#include "engine/generic/ops/tile_writer.h"

namespace hearth {
namespace {

namespace in = network_input;

bool HasEpilogue(const Node& node) {
  constexpr std::string_view kOperators[] = {op::kAffine, op::kAveragePool, op::kConv2d,
                                             op::kIntegerConv, op::kIntegerDense};
  return std::ranges::count(kOperators, node.op) > 0 && !node.Has("keeps_integers");
}

// The steps that a node's epilogue has, beyond a scale and a bias.
enum EpilogueSteps { kNoSteps = 0, kAdds = 1, kCurves = 2, kRounds = 4, kLooksUp = 8 };

int StepsOf(const Node& node) {
  return (node.Input(in::kAddend) != kNone ? kAdds : 0) | (node.Has("curve") ? kCurves : 0) |
         (node.Has("y_scale") ? kRounds : 0) | (node.Input(in::kTable) != kNone ? kLooksUp : 0);
}

Attributes CurveAttributes(Curve curve,
                           std::initializer_list<std::pair<const char*, float>> settings = {}) {
  Attributes attributes = {{"curve", std::string(kCurveNames[static_cast<int>(curve)])}};
  for (const auto& [name, value] : settings) attributes[name] = FloatAttribute(value);
  return attributes;
}

std::optional<Attributes> CurveOf(const Graph& graph, const Node& node) {
  if (const std::optional<Bounds> bounds = BoundsOf(graph, node))
    return CurveAttributes(Curve::kClip, {{"min", bounds->min}, {"max", bounds->max}});
  if (node.op == "LeakyRelu")
    return CurveAttributes(Curve::kLeakyRelu, {{"alpha", node.Float("alpha", 0.01f)}});
  if (node.op == "HardSigmoid") {
    return CurveAttributes(Curve::kHardSigmoid, {{"alpha", node.Float("alpha", 0.2f)},
                                                 {"beta", node.Float("beta", 0.5f)}});
  }
  if (node.op == "HardSwish") return CurveAttributes(Curve::kHardSwish);
  if (node.op == "Sigmoid") return CurveAttributes(Curve::kSigmoid);
  if (node.op == "Swish" && node.Float("alpha", 1) == 1) return CurveAttributes(Curve::kSilu);
  return std::nullopt;
}

class EpiloguePass {
 public:
  explicit EpiloguePass(Graph& graph) : graph_(graph), editor_(graph) {}

  Status Run() {
    return editor_.Run([this](const Node& node) {
      std::optional<Node> fused = Fuse(node, 0);
      if (!fused && (node.op == "Add" || node.op == "Mul" || node.op == op::kCombine))
        fused = Fuse(node, 1);
      if (!fused) return node.op == "Mul" && ScaleChannels(node);
      fused->outputs = {node.outputs[0]};
      editor_.Add(std::move(*fused));
      return true;
    });
  }

 private:
  // A copy of the node that makes `id`, if nothing else reads that and its steps are among
  // `allowed`.
  std::optional<Node> Before(ValueId id, int allowed) const {
    const Node* node = editor_.Producer(id);
    if (node == nullptr || !HasEpilogue(*node) || !editor_.HasOneReader(id) ||
        (StepsOf(*node) & ~allowed) != 0) {
      return std::nullopt;
    }
    Node copy = *node;
    copy.inputs.resize(std::max<size_t>(copy.inputs.size(), in::kTable + 1), kNone);
    return copy;
  }

  // Tries to join `node` to the node that makes its input `side`.
  std::optional<Node> Fuse(const Node& node, size_t side) {
    const ValueId x = node.Input(side), other = node.Input(1 - side);
    if (x == kNone) return std::nullopt;
    if (node.op == op::kAffine) return Rescale(x, node.inputs[in::kScale], node.inputs[in::kBias]);
    if (node.op == "Mul") return Rescale(x, other, kNone);
    if (node.op == "Add")
      return editor_.ConstantOf(other) != nullptr ? Rescale(x, kNone, other) : AddFloats(x, other);
    if (node.op == op::kCombine) return AddCodes(node, side);
    if (node.op == "QuantizeLinear") return Round(node);
    if (node.op == op::kTable) {
      std::optional<Node> fused = Before(x, kAdds | kCurves | kRounds);
      if (!fused || editor_.value(other).type != ElementType::kUint8) return std::nullopt;
      fused->inputs[in::kTable] = other;
      return fused;
    }
    std::optional<Attributes> curve = CurveOf(graph_, node);
    if (!curve) return std::nullopt;
    std::optional<Node> fused = Before(x, kAdds);
    if (!fused && editor_.value(x).type == ElementType::kFloat32)
      fused = Node{{node.name, std::string(op::kAffine), {x}}, node.source_op, node.origin};
    if (fused) fused->attributes.merge(*curve);
    return fused;
  }

  // The sample's shapes only choose the operator, which is right for any.
  bool ScaleChannels(const Node& node) {
    for (size_t side = 0; side < 2; ++side) {
      const ValueId factors = node.inputs[1 - side];
      const Value& value = editor_.value(factors);
      if (value.type != ElementType::kFloat32 || editor_.RankOf(factors) != 4 || !value.shape ||
          (*value.shape)[1] != 1 || (*value.shape)[2] != 1) {
        continue;
      }
      editor_.Define(node.outputs[0], node, op::kScaleChannels, {node.inputs[side], factors});
      return true;
    }
    return false;
  }

  // 0 if the node takes any number.
  int64_t ChannelsOf(const Node& node) const {
    const Constant* bias = editor_.ConstantOf(node.Input(in::kBias));
    return node.Int("outputs", bias != nullptr ? bias->size() : 0);
  }

  // Whether `id` is a constant that has one float, or one for each channel of `x`.
  bool IsByChannel(ValueId id, ValueId x, int64_t channels) const {
    const Constant* constant = editor_.ConstantOf(id);
    return constant != nullptr && HeldAs(constant->type) == ElementType::kFloat32 &&
           editor_.RankOf(id) <= std::max(editor_.RankOf(x), 1) &&
           (constant->size() == 1 ||
            (constant->size() == channels && constant->shape.back() == channels));
  }

  // Dynamic quantization multiplies the input's scale by those of the weights.
  bool IsComputedScale(ValueId id, ValueId x, int64_t channels) const {
    const Node* product = editor_.Producer(id, "Mul");
    for (size_t side = 0; side < 2 && product != nullptr; ++side) {
      if (IsOneNumber(editor_, product->inputs[side]) &&
          IsByChannel(product->inputs[1 - side], x, channels)) {
        return true;
      }
    }
    return false;
  }

  // x * factor + term, where either may be omitted.
  std::optional<Node> Rescale(ValueId x, ValueId factor, ValueId term) {
    std::optional<Node> fused = Before(x, kNoSteps);
    if (!fused) return std::nullopt;
    ValueId &scale = fused->inputs[in::kScale], &bias = fused->inputs[in::kBias];
    const int64_t channels = ChannelsOf(*fused);
    if (scale == kNone && bias == kNone && IsComputedScale(factor, x, channels)) {
      scale = factor;
      return fused;
    }
    const auto fits = [&](ValueId id) { return id == kNone || IsByChannel(id, x, channels); };
    if (channels == 0 || !fits(factor) || !fits(term) || !fits(bias) ||
        (factor != kNone && !fits(scale))) {
      return std::nullopt;
    }
    const auto floats = [&](ValueId id, float fallback) {
      const std::vector<float> given =
          id != kNone ? editor_.ConstantOf(id)->Floats() : std::vector{fallback};
      return given.size() == 1 ? std::vector(channels, given[0]) : given;
    };
    const auto changed = [&](ValueId id, float fallback, ValueId added) {
      std::vector<float> result = floats(id, fallback);
      std::ranges::transform(result, floats(factor, 1), result.begin(), std::multiplies());
      std::ranges::transform(result, floats(added, 0), result.begin(), std::plus());
      return editor_.AddFloats(std::move(result));
    };
    if (factor != kNone) scale = changed(scale, 1, kNone);
    if (bias != kNone || term != kNone) bias = changed(bias, 0, term);
    return fused;
  }

  // An addend that broadcasts is still added rightly, but in a second pass.
  bool MayHaveSameShape(ValueId a, ValueId b) const {
    const std::optional<Shape>&first = editor_.value(a).shape, &second = editor_.value(b).shape;
    return !first || !second || first == second;
  }

  std::optional<Node> AddFloats(ValueId x, ValueId addend) {
    std::optional<Node> fused = Before(x, kCurves);
    if (!fused || !MayHaveSameShape(x, addend)) return std::nullopt;
    if (fused->Has("curve")) fused->attributes["adds_last"] = IntAttribute(1);
    fused->inputs[in::kAddend] = addend;
    const Node* dequantize = editor_.Producer(addend, "DequantizeLinear");
    const auto codes =
        dequantize != nullptr ? ByteQuantizationOf(graph_, *dequantize) : std::nullopt;
    if (codes && !codes->is_signed) {
      fused->inputs[in::kAddend] = dequantize->inputs[0];
      fused->attributes["addend_scale"] = FloatAttribute(codes->rounding.scale);
      fused->attributes["addend_zero"] = IntAttribute(codes->rounding.zero);
    }
    return fused;
  }

  // The source rounds the convolution's result before it adds, so that rounding becomes the curve.
  std::optional<Node> AddCodes(const Node& combine, size_t side) {
    const ValueId x = combine.inputs[side], addend = combine.inputs[1 - side];
    const std::string own = side == 0 ? "a" : "b", other = side == 0 ? "b" : "a";
    std::optional<Node> fused = Before(x, kRounds);
    if (!fused || fused->inputs[in::kGains] != kNone || combine.Int("multiplies", 0) != 0 ||
        !MayHaveSameShape(x, addend))
      return std::nullopt;
    const Rounding first = OutputRounding(*fused);
    if (combine.Float(own + "_scale", 0) != first.scale ||
        combine.Int(own + "_zero", 0) != first.zero)
      return std::nullopt;
    Attributes attributes = RoundingAttributes(OutputRounding(combine));
    attributes.merge(
        CurveAttributes(Curve::kRound, {{"alpha", first.scale},
                                        {"min", static_cast<float>(first.lowest - first.zero)},
                                        {"max", static_cast<float>(first.highest - first.zero)}}));
    attributes.insert({{"adds_last", IntAttribute(1)},
                       {"addend_scale", FloatAttribute(combine.Float(other + "_scale", 0))},
                       {"addend_zero", IntAttribute(combine.Int(other + "_zero", 0))}});
    attributes.merge(fused->attributes);
    fused->attributes = std::move(attributes);
    fused->inputs[in::kAddend] = addend;
    return fused;
  }

  std::optional<Node> Round(const Node& quantize) {
    const auto codes = ByteQuantizationOf(graph_, quantize);
    std::optional<Node> fused = Before(quantize.inputs[0], kAdds | kCurves);
    const Node* gain = editor_.Producer(quantize.inputs[0], "Mul");
    if (gain != nullptr && editor_.HasOneReader(quantize.inputs[0])) {
      fused = Before(gain->inputs[0], kAdds | kCurves);
      if (!fused || !IsByChannel(gain->inputs[1], gain->inputs[0], ChannelsOf(*fused)) ||
          editor_.ConstantOf(gain->inputs[1])->size() == 1) {
        return std::nullopt;
      }
      fused->inputs[in::kGains] = gain->inputs[1];
    }
    if (!fused || !codes || codes->is_signed) return std::nullopt;
    fused->attributes.merge(RoundingAttributes(codes->rounding));
    return fused;
  }

  Graph& graph_;
  GraphEditor editor_;
};

}  // namespace

Status FuseEpilogues(Graph& graph) { return EpiloguePass(graph).Run(); }

}  // namespace hearth
