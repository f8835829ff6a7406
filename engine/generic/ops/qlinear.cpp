#include "engine/generic/ops/qlinear.h"

#include <numeric>

#include "engine/generic/ops/conv_window.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/operator_set.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

Result<std::vector<Tensor>> CallOperator(const OpCall& call, NodeInfo node,
                                         const std::vector<Tensor>& inputs, size_t outputs = 1) {
  static const OperatorSet kOperators;
  for (const Tensor& input : inputs) node.inputs.push_back(input.present() ? 0 : kNone);
  node.outputs.resize(outputs);
  HEARTH_ASSIGN(const CheckedNode checked, kOperators.Check(node));
  return checked.Call(call.context(), inputs, call.dry());
}

Result<Tensor> CallForOne(const OpCall& call, NodeInfo node, const std::vector<Tensor>& inputs) {
  HEARTH_ASSIGN(const std::vector<Tensor> outputs, CallOperator(call, std::move(node), inputs));
  return outputs[0];
}

NodeInfo StandardNode(std::string op, Attributes attributes = {}) {
  return {.op = std::move(op), .attributes = std::move(attributes), .opset = kNewestOpset};
}

Result<Tensor> DequantizeOperand(const OpCall& call, const QLinearForm::Operand& operand) {
  const Tensor& codes = call.in(operand.input);
  if (!operand.is_quantized) return codes;
  const Tensor& scale = call.in(operand.input + 1);
  const Tensor& zero = call.in(operand.input + 2);
  if (scale.rank() <= 1) {
    return CallForOne(call,
                      StandardNode("DequantizeLinear", {{"axis", IntAttribute(operand.axis)}}),
                      {codes, scale, zero});
  }
  // A batch of matrices may have a scale for each row or column of each.
  HEARTH_ASSIGN(const Tensor steps, CenterBytes(call, codes, zero));
  return Multiply(call, steps, scale);
}

Result<Tensor> MoveAxis(const OpCall& call, const Tensor& x, bool to_last) {
  HEARTH_REQUIRE(x.rank() > 2, "{} has no spatial axis", Describe(x.shape()));
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, to_last ? order.begin() + 2 : order.end() - 1, order.end());
  return Transpose(call, x, order);
}

Status RunQLinear(OpCall& call) {
  const QLinearForm form = *QLinearFormOf(call.node());
  std::vector<Tensor> operands;
  for (const QLinearForm::Operand& operand : form.operands) {
    HEARTH_ASSIGN(operands.emplace_back(), DequantizeOperand(call, operand));
  }
  if (form.bias && call.has(*form.bias)) {
    HEARTH_ASSIGN(const Tensor scale, Multiply(call, call.in(1), call.in(4)));
    HEARTH_ASSIGN(Tensor bias, Convert(call, call.in(*form.bias), scale.type()));
    HEARTH_ASSIGN(bias, Multiply(call, bias, scale));
    HEARTH_ASSIGN(operands.emplace_back(), Scale(call, bias, form.bias_factor));
  }
  if (form.channels_last) {
    HEARTH_ASSIGN(operands[0], MoveAxis(call, operands[0], /*to_last=*/false));
  }
  HEARTH_ASSIGN(Tensor y, CallForOne(call, form.floats, operands));
  if (form.channels_last) {
    HEARTH_ASSIGN(y, MoveAxis(call, y, /*to_last=*/true));
  }
  if (!call.has(form.output_scale)) return call.Give(y);
  const Tensor& zero = call.in(form.output_scale + 1);
  const ElementType type = (zero.present() ? zero : call.in(form.operands.back().input)).type();
  HEARTH_REQUIRE(call.in(form.output_scale).size() == 1, "its output has several scales");
  return call.Give(CallForOne(
      call,
      StandardNode("QuantizeLinear", {{"output_dtype", IntAttribute(static_cast<int>(type))}}),
      {y, call.in(form.output_scale), zero}));
}

Status MultiplyToFloats(OpCall& call, const Tensor& a, const Tensor& a_scale, const Tensor& a_zero,
                        const Tensor& b_scale, const Tensor& b_zero, const Tensor& bias) {
  HEARTH_REQUIRE(a_scale.size() == 1, "its left side has several scales");
  HEARTH_ASSIGN(Tensor y,
                CallForOne(call, StandardNode("MatMulInteger"), {a, call.in(1), a_zero, b_zero}));
  HEARTH_ASSIGN(y, Convert(call, y, b_scale.type()));
  HEARTH_ASSIGN(const Tensor scale, Multiply(call, a_scale, b_scale));
  HEARTH_ASSIGN(y, Multiply(call, y, scale));
  return call.Give(AddBias(call, y, bias));
}

Status MatMulIntegerToFloat(OpCall& call) {
  return MultiplyToFloats(call, call.in(0), call.in(2), call.in(4), call.in(3), call.in(5),
                          call.in(6));
}

Status DynamicQuantizeMatMul(OpCall& call) {
  HEARTH_ASSIGN(const auto a,
                CallOperator(call, StandardNode("DynamicQuantizeLinear"), {call.in(0)}, 3));
  return MultiplyToFloats(call, a[0], a[1], a[2], call.in(2), call.in(3), call.in(4));
}

constexpr std::string_view kOneOperand = "Z F Z? F Z?", kTwoOperands = "Z F Z? Z F Z? F Z?";
constexpr std::string_view kConvOperands = "Z F Z A F A F A I?";

constexpr OpSpec kQLinearOps[] = {
    {"QLinearConv", 10, kConvOperands, 1, HEARTH_WINDOW_ATTRIBUTES " group", RunQLinear},
    {"QLinearMatMul", 10, "Z F Z A F A F A", 1, "", RunQLinear},
    {"com.microsoft.DynamicQuantizeMatMul", 1, "F Z F Z? F?", 1, "", DynamicQuantizeMatMul},
    {"com.microsoft.MatMulIntegerToFloat", 1, "Z A F F Z? A? F?", 1, "", MatMulIntegerToFloat},
    {"com.microsoft.NhwcMaxPool", 1, "Z", 1, HEARTH_WINDOW_ATTRIBUTES " ceil_mode", RunQLinear},
    {"com.microsoft.QGemm", 1, "Z F Z A F A I? F? A?", 1, "alpha transA transB", RunQLinear},
    {"com.microsoft.QLinearAdd", 1, kTwoOperands, 1, "", RunQLinear},
    {"com.microsoft.QLinearAveragePool", 1, kOneOperand, 1,
     "auto_pad=|NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode channels_last count_include_pad "
     "kernel_shape! pads strides",
     RunQLinear},
    {"com.microsoft.QLinearConcat", 1, "F Z A*", 1, "axis!", RunQLinear},
    {"com.microsoft.QLinearConv", 1, kConvOperands, 1,
     HEARTH_WINDOW_ATTRIBUTES " channels_last group", RunQLinear},
    {"com.microsoft.QLinearGlobalAveragePool", 1, kOneOperand, 1, "channels_last", RunQLinear},
    {"com.microsoft.QLinearLeakyRelu", 1, kOneOperand, 1, "alpha", RunQLinear},
    {"com.microsoft.QLinearMul", 1, kTwoOperands, 1, "", RunQLinear},
    {"com.microsoft.QLinearSigmoid", 1, kOneOperand, 1, "", RunQLinear},
    {"com.microsoft.QLinearSoftmax", 1, kOneOperand, 1, "axis opset!", RunQLinear},
    {"com.microsoft.QLinearWhere", 1, "B Z F Z Z F Z F Z", 1, "", RunQLinear},
};

}  // namespace

std::span<const OpSpec> QLinearOps() { return kQLinearOps; }

std::optional<QLinearForm> QLinearFormOf(const NodeInfo& node) {
  const auto* spec = std::ranges::find(kQLinearOps, node.op, &OpSpec::name);
  if (spec == std::end(kQLinearOps) || spec->run != RunQLinear) return std::nullopt;
  if (node.op.ends_with("NhwcMaxPool")) {
    return QLinearForm{.floats = StandardNode("MaxPool", node.attributes),
                       .operands = {{0, false}},
                       .output_scale = 1,
                       .channels_last = true};
  }
  const std::string name =
      node.op.ends_with("QGemm") ? "Gemm" : node.op.substr(node.op.find("QLinear") + 7);
  QLinearForm form{.floats = StandardNode(name, node.attributes),
                   .operands = {{0}},
                   .output_scale = 3,
                   .channels_last = node.Int("channels_last", 0) != 0};
  form.floats.attributes.erase("channels_last");
  const auto take = [&](std::vector<QLinearForm::Operand> operands, size_t output_scale) {
    form.operands = std::move(operands);
    form.output_scale = output_scale;
  };
  if (name == "Add" || name == "Mul") {
    take({{0}, {3}}, 6);
  } else if (name == "Conv") {
    take({{0, true, 1}, {3}}, 6);
    form.bias = 8;
  } else if (name == "MatMul") {
    take({{0, true, -2}, {3, true, -1}}, 6);
  } else if (name == "Gemm") {
    take({{0}, {3, true, node.Int("transB", 0) != 0 ? 0 : 1}}, 7);
    form.bias = 6;
    form.bias_factor = node.Float("alpha", 1);
  } else if (name == "Where") {
    take({{0, false}, {1}, {4}}, 7);
  } else if (name == "Concat") {
    take({{2}}, 0);
    for (size_t input = 5; input < node.inputs.size(); input += 3) form.operands.push_back({input});
  } else if (name == "Softmax") {
    form.floats.opset =
        static_cast<int>(std::clamp<int64_t>(node.Int("opset", 0), 1, kNewestOpset));
    form.floats.attributes = {{"axis", IntAttribute(node.Int("axis", -1))}};
  }
  return form;
}

}  // namespace hearth
