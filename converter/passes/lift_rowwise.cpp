// Operators that treat each token alone: norms, arithmetic, activations and changes of shape.
#include <algorithm>

#include "converter/passes/lift_rules.h"
#include "engine/ops/operators.h"

namespace hearth {
namespace {

Status CheckLastAxis(const Node& node, const RowShape& x, int64_t fallback) {
  const int64_t axis = node.Int("axis", fallback);
  if (axis == -1 || axis == x.rank - 1) return {};
  return Fail(ErrorCode::kUnsupported, "it works along axis {}, not the last", axis);
}

Result<ValueId> OptionalVectorAt(const Rewriter& rewriter, size_t input, int size) {
  return rewriter.node().Input(input) == kNone ? kNone : VectorAt(rewriter, input, size);
}

// Inputs: x, weight and an optional bias.
template <bool kCentered>
Status LiftNorm(Rewriter& rewriter) {
  const Node& node = rewriter.node();
  HEARTH_ASSIGN(const RowShape x, rewriter.RowsAt(0));
  HEARTH_TRY(CheckLastAxis(node, x, -1));
  HEARTH_ASSIGN(const ValueId weight, VectorAt(rewriter, 1, x.last));
  HEARTH_ASSIGN(const ValueId bias, OptionalVectorAt(rewriter, 2, x.last));
  rewriter.Replace(
      0, EmitNorm(rewriter, node.inputs[0], weight, bias, node.Float("epsilon", 1e-5f), kCentered));
  return {};
}

Result<ValueId> EmitOnRows(Rewriter& rewriter, std::string_view op) {
  HEARTH_ASSIGN(const RowShape left, rewriter.RowsAt(0));
  HEARTH_ASSIGN(const RowShape right, rewriter.RowsAt(1));
  if (left.width != right.width || left.last != right.last || left.rank != right.rank) {
    return Fail(ErrorCode::kUnsupported, "its inputs differ in shape");
  }
  return rewriter.Emit(op, {rewriter.node().inputs[0], rewriter.node().inputs[1]}, left);
}

// Inputs: x, skip, weight, the norm's bias if it is centered, and a bias for the sum.
template <bool kCentered>
Status LiftSkipNorm(Rewriter& rewriter) {
  HEARTH_ASSIGN(const ValueId unbiased, EmitOnRows(rewriter, op::kAdd));
  HEARTH_ASSIGN(const ValueId sum, AddBias(rewriter, unbiased, kCentered ? 4 : 3));
  const int size = rewriter.value(sum).rows->last;
  HEARTH_ASSIGN(const ValueId weight, VectorAt(rewriter, 2, size));
  HEARTH_ASSIGN(const ValueId bias, kCentered ? OptionalVectorAt(rewriter, 3, size) : kNone);
  const float epsilon = rewriter.node().Float("epsilon", 1e-12f);
  rewriter.Replace(0, EmitNorm(rewriter, sum, weight, bias, epsilon, kCentered));
  rewriter.Replace(3, sum);
  return {};
}

Status LiftArithmetic(Rewriter& rewriter) {
  HEARTH_ASSIGN(const ValueId out, EmitOnRows(rewriter, rewriter.node().op));
  rewriter.Replace(0, out);
  return {};
}

Status LiftArithmeticWithConstant(Rewriter& rewriter) {
  const ValueId x = rewriter.Captured("x");
  const RowShape rows = *rewriter.value(x).rows;
  const size_t other = rewriter.node().inputs[0] == x ? 1 : 0;
  const bool scalar = rewriter.ConstantAt(other)->size() == 1;
  HEARTH_ASSIGN(const ValueId constant, VectorAt(rewriter, other, scalar ? 1 : rows.last));
  rewriter.Replace(0, rewriter.Emit(rewriter.node().op, {x, constant}, rows));
  return {};
}

ValueId EmitActivation(Rewriter& rewriter, ValueId x, std::string function) {
  return rewriter.Emit(op::kActivation, {x}, rewriter.value(x).rows,
                       {{"function", std::move(function)}});
}

// The contrib operators take a bias as their second input.
Rule ActivationRule(std::string_view source_op, const std::string& function) {
  return {Op(source_op, {Row("x")}), [function](Rewriter& rewriter) -> Status {
            HEARTH_ASSIGN(const ValueId x, AddBias(rewriter, rewriter.Captured("x"), 1));
            rewriter.Replace(0, EmitActivation(rewriter, x, function));
            return {};
          }};
}

Status LiftGelu(Rewriter& rewriter) {
  const bool exact = rewriter.node().Text("approximate", "none") == "none";
  rewriter.Replace(0,
                   EmitActivation(rewriter, rewriter.Captured("x"), exact ? "gelu" : "gelu_tanh"));
  return {};
}

// x * sigmoid(alpha * x)
Status LiftQuickGelu(Rewriter& rewriter) {
  const ValueId x = rewriter.Captured("x");
  const RowShape rows = *rewriter.value(x).rows;
  const float alpha = rewriter.node().Float("alpha", 1.702f);
  ValueId scaled = x;
  if (alpha != 1) {
    const Constant factor = Constant::Of(ElementType::kFloat32, {1}, std::vector{alpha});
    scaled = rewriter.Emit(op::kMul, {x, rewriter.AddConstant(factor)}, rows);
  }
  rewriter.Replace(0,
                   rewriter.Emit(op::kMul, {x, EmitActivation(rewriter, scaled, "sigmoid")}, rows));
  return {};
}

// A reshape moves no data, so all that it changes for a row is the size of the last axis.
Status LiftReshape(Rewriter& rewriter) {
  HEARTH_ASSIGN(const RowShape x, rewriter.RowsAt(0));
  HEARTH_ASSIGN(const Constant target, rewriter.ConstantAt(1));
  const Shape shape = target.Ints();
  const auto refuse = [&] {
    return Fail(ErrorCode::kUnsupported, "the shape {} does not keep tokens apart",
                Describe(shape));
  };
  if (shape.size() < 2 || rewriter.node().Int("allowzero", 0) != 0) return refuse();
  const bool keeps_tokens = x.by_token && shape.size() > 2 && shape[0] == 0 && shape[1] == 0;
  Shape inner(shape.begin() + std::min<size_t>(2, shape.size() - 1), shape.end());
  if (inner.back() == 0 && std::ssize(shape) == x.rank) inner.back() = x.last;
  if (inner.back() == -1 && keeps_tokens) {
    inner.back() = 1;
    inner.back() = x.width / std::max<int64_t>(ElementCount(inner).value_or(0), 1);
  }
  if (inner.back() <= 0 || x.width % inner.back() != 0) return refuse();
  const RowShape out{
      x.width, static_cast<int>(inner.back()), static_cast<int>(shape.size()),
      keeps_tokens || (shape.size() > 2 && shape[0] == 0 && ElementCount(inner) == x.width)};
  rewriter.Replace(0, rewriter.Emit("Identity", {rewriter.node().inputs[0]}, out));
  return {};
}

Status LiftSplit(Rewriter& rewriter) {
  const Node& node = rewriter.node();
  HEARTH_ASSIGN(const RowShape x, rewriter.RowsAt(0));
  HEARTH_TRY(CheckLastAxis(node, x, 0));
  std::vector<int64_t> sizes(node.Ints("split").begin(), node.Ints("split").end());
  if (node.Input(1) != kNone) {
    HEARTH_ASSIGN(const Constant given, rewriter.ConstantAt(1));
    sizes = given.Ints();
  }
  if (sizes.empty()) sizes.assign(node.outputs.size(), x.width / std::ssize(node.outputs));
  int first = 0;
  for (size_t part = 0; part < sizes.size(); ++part) {
    if (sizes[part] < 1 || sizes[part] > x.width - first) break;
    const int count = static_cast<int>(sizes[part]);
    rewriter.Replace(part, EmitColumns(rewriter, node.inputs[0], first, count));
    first += count;
  }
  if (first == x.width && x.last == x.width) return {};
  return Fail(ErrorCode::kUnsupported, "its parts {} do not make up a token's {} values",
              Describe(sizes), x.width);
}

}  // namespace

std::vector<Rule> RowwiseRules() {
  const std::vector<std::string_view> norm_attributes = {"axis", "epsilon", "stash_type"};
  std::vector<Rule> rules = {
      // Not a standard operator, though ONNX Runtime has it in the default domain.
      {Op("SimplifiedLayerNormalization", {Row()}), LiftNorm<false>, norm_attributes},
      {Op("RMSNormalization", {Row()}), LiftNorm<false>, norm_attributes},
      {Op("LayerNormalization", {Row()}), LiftNorm<true>, norm_attributes},
      {Op("com.microsoft.SkipSimplifiedLayerNormalization", {Row()}),
       LiftSkipNorm<false>,
       {"epsilon"}},
      {Op("com.microsoft.SkipLayerNormalization", {Row()}), LiftSkipNorm<true>, {"epsilon"}},
      ActivationRule("Sigmoid", "sigmoid"),
      ActivationRule("Tanh", "tanh"),
      ActivationRule("Relu", "relu"),
      ActivationRule("com.microsoft.Gelu", "gelu"),
      ActivationRule("com.microsoft.BiasGelu", "gelu"),
      ActivationRule("com.microsoft.FastGelu", "gelu_tanh"),
      {Op("Gelu", {Row("x")}), LiftGelu, {"approximate"}},
      {Op("com.microsoft.QuickGelu", {Row("x")}), LiftQuickGelu, {"alpha"}},
      {Op("Reshape", {Row()}), LiftReshape, {"allowzero"}},
      {Op("Split", {Row()}), LiftSplit, {"axis", "split", "num_outputs"}},
  };
  for (const std::string_view name : {op::kAdd, op::kSub, op::kMul, op::kDiv}) {
    rules.push_back({Op(name, {Row(), Row()}), LiftArithmetic});
    rules.push_back({Op(name, {Row("x"), Const()}), LiftArithmeticWithConstant});
  }
  return rules;
}

}  // namespace hearth
