// Takes apart the operators into which ONNX Runtime's optimizer fuses a BERT and other networks, so
// that their weights are packed and quantized like any others.
#include <algorithm>
#include <array>

#include "converter/graph/rewriter.h"
#include "converter/passes/passes.h"

namespace hearth {
namespace {

ValueId Emit(Rewriter& rewriter, std::string_view op, std::vector<ValueId> inputs,
             Attributes attributes = {}) {
  return rewriter.Emit(op, std::move(inputs), std::nullopt, std::move(attributes));
}

ValueId Ints(Rewriter& rewriter, Shape shape, const std::vector<int64_t>& values) {
  return rewriter.AddConstant(Constant::Of(ElementType::kInt64, std::move(shape), values));
}

enum EmbeddingInput { kIds, kSegments, kWords, kPlaces, kKinds, kGamma, kBeta, kMask, kPositions };

// Where the weights are quantized, there are no positions, and a scale for each weight follows the
// mask. Then come their zero points.
template <bool kQuantized>
Status LowerEmbedding(Rewriter& rewriter) {
  const Node& node = rewriter.node();
  const ValueId ids = node.Input(kIds);
  const auto floats = [&](EmbeddingInput weight, ValueId stored) {
    const size_t scale = kPositions + (weight - kWords), zero = scale + (kMask - kWords);
    if (!kQuantized) return stored;
    return Emit(rewriter, "DequantizeLinear", {stored, node.Input(scale), node.Input(zero)});
  };
  const auto rows = [&](EmbeddingInput table, ValueId indices) {
    return floats(table, Emit(rewriter, "Gather", {node.Input(table), indices}));
  };
  ValueId positions = kQuantized ? kNone : node.Input(kPositions);
  if (positions == kNone) {
    const ValueId one = Ints(rewriter, {}, {1});
    const ValueId length = Emit(rewriter, "Gather", {Emit(rewriter, "Shape", {ids}), one});
    positions = Emit(rewriter, "Range", {Ints(rewriter, {}, {0}), length, one});
  }
  ValueId sum = Emit(rewriter, "Add", {rows(kWords, ids), rows(kPlaces, positions)});
  if (node.Input(kKinds) != kNone || node.Input(kSegments) != kNone)
    sum = Emit(rewriter, "Add", {sum, rows(kKinds, node.Input(kSegments))});
  rewriter.Replace(2, sum);
  rewriter.Replace(0,
                   Emit(rewriter, "LayerNormalization",
                        {sum, floats(kGamma, node.Input(kGamma)), floats(kBeta, node.Input(kBeta))},
                        {{"epsilon", FloatAttribute(node.Float("epsilon", 1e-12f))}}));
  // Each row's count of unmasked tokens, which is zero without a mask.
  const ValueId mask =
      node.Input(kMask) != kNone ? node.Input(kMask) : Emit(rewriter, "Sub", {ids, ids});
  rewriter.Replace(1, Emit(rewriter, "ReduceSum", {mask, Ints(rewriter, {1}, {1})},
                           {{"keepdims", IntAttribute(0)}}));
  return {};
}

// The outputs of the node's projection to queries, keys and values, each of which has a third.
Result<int64_t> HiddenSize(const Rewriter& rewriter) {
  HEARTH_ASSIGN(const Constant weights, rewriter.ConstantAt(1));
  if (weights.shape.size() != 2 || weights.shape[1] % 3 != 0) return Leave();
  const int64_t size = weights.shape[1] / 3;
  const auto stated = rewriter.node().Ints("qkv_hidden_sizes");
  if (std::ranges::count(stated, size) != std::ssize(stated)) return Leave();
  return size;
}

Status AttendTo(Rewriter& rewriter, ValueId product, int64_t size, ValueId mask, ValueId bias) {
  const Node& node = rewriter.node();
  if (node.Int("do_rotary", 0) != 0) return Leave();
  if (node.Input(2) != kNone) product = Emit(rewriter, "Add", {product, node.Input(2)});
  const auto list = [&](int64_t value) { return Ints(rewriter, {1}, {value}); };
  std::vector<ValueId> inputs;
  for (const int64_t first : {0 * size, size, 2 * size})
    inputs.push_back(Emit(rewriter, "Slice", {product, list(first), list(first + size), list(2)}));
  inputs.insert(inputs.end(), {kNone, mask, bias});
  Attributes attributes = node.attributes;
  attributes.erase("do_rotary");
  attributes.erase("qkv_hidden_sizes");
  rewriter.Replace(0, Emit(rewriter, "com.microsoft.MultiHeadAttention", inputs, attributes));
  return {};
}

// Inputs: x, weights, bias, mask, past, attention bias.
Status LowerAttention(Rewriter& rewriter) {
  const Node& node = rewriter.node();
  HEARTH_ASSIGN(const int64_t size, HiddenSize(rewriter));
  if (node.Input(4) != kNone || node.Input(6) != kNone) return Leave();
  return AttendTo(rewriter, Emit(rewriter, "MatMul", {node.inputs[0], node.inputs[1]}), size,
                  node.Input(3), node.Input(5));
}

// Inputs: x, weights, bias, the two scales, mask, the two zero points, past.
Status LowerQuantizedAttention(Rewriter& rewriter) {
  const Node& node = rewriter.node();
  HEARTH_ASSIGN(const int64_t size, HiddenSize(rewriter));
  if (node.Input(8) != kNone) return Leave();
  const ValueId sums = Emit(rewriter, "MatMulInteger",
                            {node.inputs[0], node.inputs[1], node.Input(6), node.Input(7)});
  const ValueId floats = Emit(rewriter, "Cast", {sums},
                              {{"to", IntAttribute(static_cast<int>(ElementType::kFloat32))}});
  const ValueId scales = Emit(rewriter, "Mul", {node.Input(3), node.Input(4)});
  return AttendTo(rewriter, Emit(rewriter, "Mul", {floats, scales}), size, node.Input(5), kNone);
}

// Gives a product's activation the attributes that it had, which FusedConv lists in their order and
// FusedGemm names with a prefix. A convolution's fourth input is added before the activation.
Status LowerActivated(Rewriter& rewriter, std::string_view product) {
  constexpr std::string_view kPrefix = "activation_";
  constexpr std::string_view kActivations[] = {
      "Clip", "Elu",     "HardSigmoid", "HardSwish", "LeakyRelu", "Relu",
      "Selu", "Sigmoid", "Softplus",    "Softsign",  "Tanh",      "ThresholdedRelu"};
  const Node& node = rewriter.node();
  const std::string_view activation = node.Text("activation", "");
  const auto listed = node.Floats("activation_params");
  if (listed.size() > 2 ||
      (!activation.empty() && std::ranges::count(kActivations, activation) == 0))
    return Leave();
  Attributes own, settings;
  for (const auto& [name, value] : node.attributes) {
    if (name == "activation" || name == "activation_params") continue;
    (name.starts_with(kPrefix) ? settings[name.substr(kPrefix.size())] : own[name]) = value;
  }
  const auto names = activation == "Clip" ? std::array{"min", "max"} : std::array{"alpha", "beta"};
  for (size_t at = 0; at < listed.size(); ++at) settings[names[at]] = FloatAttribute(listed[at]);
  ValueId y = Emit(rewriter, product, {node.inputs[0], node.Input(1), node.Input(2)}, own);
  if (node.Input(3) != kNone) y = Emit(rewriter, "Add", {y, node.inputs[3]});
  rewriter.Replace(0, activation.empty() ? y : Emit(rewriter, activation, {y}, settings));
  return {};
}

}  // namespace

Status LowerOptimized(Graph& graph) {
  const std::vector<std::string_view> attention = {
      "do_rotary", "mask_filter_value", "num_heads", "qkv_hidden_sizes", "scale", "unidirectional"};
  const std::vector<std::string_view> embedding = {"epsilon", "mask_index_type"};
  const Rule rules[] = {
      {Op("com.microsoft.Attention", {Any()}), LowerAttention, attention},
      {Op("com.microsoft.QAttention", {Any()}), LowerQuantizedAttention, attention},
      {Op("com.microsoft.EmbedLayerNormalization", {Any()}), LowerEmbedding<false>, embedding},
      {Op("com.microsoft.QEmbedLayerNormalization", {Any()}), LowerEmbedding<true>, embedding},
      {Op("com.microsoft.FusedConv", {Any()}),
       [](Rewriter& rewriter) { return LowerActivated(rewriter, "Conv"); },
       {"activation", "activation_params", "auto_pad", "dilations", "group", "kernel_shape", "pads",
        "strides"}},
      {Op("com.microsoft.FusedGemm", {Any()}),
       [](Rewriter& rewriter) { return LowerActivated(rewriter, "Gemm"); },
       {"activation", "activation_alpha", "activation_beta", "activation_gamma", "alpha", "beta",
        "transA", "transB"}},
  };
  return Rewrite(graph, rules, DeadNodes::kKeep);
}

}  // namespace hearth
