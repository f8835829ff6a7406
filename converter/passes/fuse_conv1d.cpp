#include <cmath>

#include "converter/graph/rewriter.h"
#include "converter/passes/passes.h"
#include "engine/generic/ops/op_tables.h"

namespace hearth {
namespace {

const std::vector<std::string_view> kConv1dAttributes = {
    "alpha", "crop_end", "crop_start", "dilations", "kernel_shape", "pads", "phases", "scale"};

// Whether the attribute is absent, or `count` numbers from `lowest` to the largest span.
bool IsModest(const Node& node, std::string_view name, size_t count, int64_t lowest) {
  const auto values = node.Ints(name);
  return (values.empty() || values.size() == count) &&
         std::ranges::all_of(
             values, [&](int64_t value) { return value >= lowest && value <= kMaxConv1dSpan; });
}

bool HasPlainPads(const Node& node) {
  const std::string_view rule = node.Text("auto_pad", "");
  return (rule.empty() || rule == "NOTSET") && IsModest(node, "pads", 2, 0);
}

Status LowerConv1d(Rewriter& rewriter) {
  const Node& node = rewriter.node();
  if (node.Ints("kernel_shape").size() != 1 || !HasPlainPads(node) ||
      !IsModest(node, "dilations", 1, 1) || !IsModest(node, "strides", 1, 1) ||
      node.Int("strides", 1) != 1 ||
      (node.Int("kernel_shape", 0) - 1) * node.Int("dilations", 1) >= kMaxConv1dSpan) {
    return Leave();
  }
  Attributes attributes = node.attributes;
  attributes.erase("auto_pad");
  attributes.erase("strides");
  rewriter.Replace(0, rewriter.Emit(op::kConv1d, {node.inputs[0], node.inputs[1], node.Input(2)},
                                    std::nullopt, std::move(attributes)));
  return {};
}

// From [input][output][kernel] to [output][phase][input][tap]. Phase p has the kernel's elements p,
// p + stride, and so on, backwards.
Constant SplitIntoPhases(const Constant& weights, int64_t stride, int64_t taps) {
  const int64_t inputs = weights.shape[0], outputs = weights.shape[1], kernel = weights.shape[2];
  const std::vector<float> given = weights.Floats();
  std::vector<float> phases(outputs * stride * inputs * taps);
  for (int64_t at = 0; at < std::ssize(given); ++at) {
    const int64_t element = at % kernel, output = at / kernel % outputs,
                  input = at / kernel / outputs;
    const int64_t row = output * stride + element % stride;
    phases[(row * inputs + input) * taps + taps - 1 - element / stride] = given[at];
  }
  Constant split =
      Constant::Of(ElementType::kFloat32, {outputs * stride, inputs * taps}, std::move(phases));
  split.name = weights.name;
  return split;
}

Result<ValueId> AddBiasOfPhases(Rewriter& rewriter, int64_t outputs, int64_t stride) {
  if (rewriter.node().Input(2) == kNone) return kNone;
  HEARTH_ASSIGN(const Constant bias, rewriter.ConstantAt(2));
  if (bias.shape != Shape{outputs} || bias.load_error) return Leave();
  std::vector<float> repeated;
  for (const float value : bias.Floats()) repeated.insert(repeated.end(), stride, value);
  return rewriter.AddConstant(
      Constant::Of(ElementType::kFloat32, {outputs * stride}, std::move(repeated)));
}

Status LowerTransposedConv1d(Rewriter& rewriter) {
  const Node& node = rewriter.node();
  HEARTH_ASSIGN(const Constant weights, rewriter.ConstantAt(1));
  if (weights.shape.size() != 3 || weights.size() == 0 || weights.load_error ||
      weights.type == ElementType::kFloat64 || node.Int("group", 1) != 1 || !HasPlainPads(node) ||
      !IsModest(node, "strides", 1, 1) || !IsModest(node, "output_padding", 1, 0) ||
      node.Int("dilations", 1) != 1) {
    return Leave();
  }
  const int64_t kernel = weights.shape[2], stride = node.Int("strides", 1);
  const int64_t taps = CeilDiv(kernel, stride);
  const auto pads = node.Ints("pads");
  const int64_t crop_end =
      taps * stride - kernel + (pads.empty() ? 0 : pads[1]) - node.Int("output_padding", 0);
  if (kernel < stride || taps > kMaxConv1dSpan || crop_end < 0) return Leave();
  HEARTH_ASSIGN(Matrix matrix, Matrix::FromFloats(SplitIntoPhases(weights, stride, taps)));
  HEARTH_ASSIGN(const ValueId bias, AddBiasOfPhases(rewriter, weights.shape[1], stride));
  rewriter.Replace(
      0, rewriter.Emit(op::kConv1d, {node.inputs[0], rewriter.AddMatrix(std::move(matrix)), bias},
                       std::nullopt,
                       {{"kernel_shape", IntAttribute(taps)},
                        {"pads", Shape{taps - 1, taps - 1}},
                        {"phases", IntAttribute(stride)},
                        {"crop_start", IntAttribute(node.Int("pads", 0))},
                        {"crop_end", IntAttribute(crop_end)}}));
  return {};
}

// The convolution activates its input as it copies it, so the activation may have other readers.
Status FuseLeakyInput(Rewriter& rewriter) {
  std::vector<ValueId> inputs = rewriter.node().inputs;
  Attributes attributes = rewriter.node().attributes;
  const Node& leaky = *rewriter.Producer(inputs[0]);
  attributes["alpha"] = std::vector{leaky.Float("alpha", 0.01f)};
  inputs[0] = leaky.inputs[0];
  if (const Node* mean = rewriter.Producer(inputs[0]); mean != nullptr && mean->op == "Div") {
    const auto& divisor = rewriter.value(mean->inputs[1]).constant;
    if (divisor && divisor->shape.empty() && std::isnormal(1 / divisor->Floats()[0])) {
      attributes["scale"] = std::vector{1 / divisor->Floats()[0]};
      inputs[0] = mean->inputs[0];
    }
  }
  rewriter.Replace(0, rewriter.Emit(op::kConv1d, std::move(inputs), std::nullopt, attributes));
  return {};
}

template <size_t kOperand>
Status FuseAddend(Rewriter& rewriter) {
  const Node& add = rewriter.node();
  const Node* conv = rewriter.Producer(add.inputs[kOperand]);
  if (conv == nullptr || conv->op != op::kConv1d || !rewriter.HasOneReader(add.inputs[kOperand]))
    return Leave();
  std::vector<ValueId> inputs = conv->inputs;
  inputs.push_back(add.inputs[1 - kOperand]);
  rewriter.Replace(0,
                   rewriter.Emit(op::kConv1d, std::move(inputs), std::nullopt, conv->attributes));
  return {};
}

}  // namespace

Status FuseConv1d(Graph& graph) {
  const Rule lowering[] = {
      {Op(op::kConv, {Any(), Any()}),
       LowerConv1d,
       {"auto_pad", "dilations", "kernel_shape", "pads", "strides"}},
      {Op("ConvTranspose", {Any(), Const()}),
       LowerTransposedConv1d,
       {"auto_pad", "dilations", "group", "kernel_shape", "output_padding", "pads", "strides"}}};
  HEARTH_TRY(Rewrite(graph, lowering));
  const Rule input[] = {
      {Op(op::kConv1d, {Op("LeakyRelu", {Any()})}), FuseLeakyInput, kConv1dAttributes}};
  HEARTH_TRY(Rewrite(graph, input, DeadNodes::kKeep));
  // A rewrite does not count the readers of the values that it makes, so each gives a convolution
  // at most one addend.
  const Rule addend[] = {{Op("Add", {Any(), Any()}), FuseAddend<1>},
                         {Op("Add", {Any(), Any()}), FuseAddend<0>}};
  for (size_t round = 0; round < kMaxConv1dAddends; ++round)
    HEARTH_TRY(Rewrite(graph, addend, DeadNodes::kKeep));
  return {};
}

}  // namespace hearth
