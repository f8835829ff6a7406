// Operators that treat each element alone. Rows hold true and false as 1 and 0.
#include <algorithm>
#include <cmath>

#include "converter/lift/elementwise.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

Status GiveResult(Tracer& tracer, Result<View> result) {
  return result ? tracer.Give(std::move(*result)) : Failure(result.error());
}

Result<View> OperandAt(Tracer& tracer, size_t input) {
  HEARTH_ASSIGN(const View x, tracer.ViewAt(input));
  return Broadcasted(tracer, x);
}

// Of the first two inputs, the one to go first: it depends on the text, and is not the smaller.
size_t LeadingInput(const Tracer& tracer) {
  return tracer.IsData(0) &&
                 (!tracer.IsData(1) || tracer.Probed(0).size() >= tracer.Probed(1).size())
             ? 0
             : 1;
}

Result<View> LogicalNot(Tracer& tracer, const View& x) {
  return CombineWithNumber(tracer, op::kEqual, x, 0);
}

Status Forward(Tracer& tracer) {
  HEARTH_ASSIGN(View x, tracer.ViewAt(0));
  const ElementType from = tracer.Probed(0).type();
  const auto to = static_cast<ElementType>(tracer.node().Int(
      "to", static_cast<int>(tracer.node().op == "CastLike" ? tracer.Probed(1).type() : from)));
  if (from == ElementType::kBool) return tracer.Give(x);
  if (to == ElementType::kBool) {
    HEARTH_ASSIGN(x, LogicalNot(tracer, x));
    return GiveResult(tracer, LogicalNot(tracer, x));
  }
  HEARTH_REQUIRE(IsFloat(from) == IsFloat(to) && BitsOf(to) >= (IsFloat(to) ? 16 : 32),
                 "it casts {} to {}", Name(from), Name(to));
  return tracer.Give(x);
}

Status Neg(Tracer& tracer) {
  HEARTH_ASSIGN(const View x, tracer.ViewAt(0));
  return GiveResult(tracer, Negated(tracer, x));
}

Status Arithmetic(Tracer& tracer) {
  std::string_view op = tracer.node().op;
  const bool commutes = op == op::kAdd || op == op::kMul;
  HEARTH_REQUIRE(op != op::kDiv || IsFloat(tracer.Probed(0).type()), "it divides integers");
  const size_t other = commutes ? 1 - LeadingInput(tracer) : tracer.IsData(0) ? 1 : 0;
  HEARTH_ASSIGN(View x, OperandAt(tracer, 1 - other));
  if (other == 0 && op == op::kDiv) {
    HEARTH_ASSIGN(x, Activated(tracer, x, "reciprocal"));
    op = op::kMul;
  } else if (other == 0 && op == op::kSub) {
    HEARTH_ASSIGN(x, Negated(tracer, x));
    op = op::kAdd;
  }
  if (!tracer.IsData(other) && tracer.Probed(other).size() == 1 && !tracer.TokenAxis(other) &&
      (op == op::kMul || op == op::kDiv)) {
    HEARTH_ASSIGN(const Tensor scalar, tracer.ConstantAt(other));
    x.factor = op == op::kMul ? x.factor * *scalar.data<float>() : x.factor / *scalar.data<float>();
    return tracer.Give(x);
  }
  return GiveResult(tracer, CombineWithInput(tracer, op, x, other));
}

// For an operator whose operands may change places.
template <const std::string_view& kOp>
Status Commuting(Tracer& tracer) {
  HEARTH_REQUIRE(tracer.node().inputs.size() == 2, "the fused path takes two operands for it");
  const size_t first = LeadingInput(tracer);
  HEARTH_ASSIGN(const View x, OperandAt(tracer, first));
  return GiveResult(tracer, CombineWithInput(tracer, kOp, x, 1 - first));
}

// Input `kSmaller` is less than the other one, or with `kNegated` is not.
template <size_t kSmaller, bool kNegated>
Status Comparison(Tracer& tracer) {
  View less;
  if (tracer.IsData(kSmaller)) {
    HEARTH_ASSIGN(const View x, OperandAt(tracer, kSmaller));
    HEARTH_ASSIGN(less, CombineWithInput(tracer, op::kLess, x, 1 - kSmaller));
  } else {
    // The bound is less than x where the smaller of the two is.
    HEARTH_ASSIGN(const View x, OperandAt(tracer, 1 - kSmaller));
    HEARTH_ASSIGN(const View smaller, CombineWithInput(tracer, op::kMin, x, kSmaller));
    HEARTH_ASSIGN(less, CombineViews(tracer, op::kLess, smaller, x));
  }
  return GiveResult(tracer, kNegated ? LogicalNot(tracer, less) : less);
}

Status Not(Tracer& tracer) {
  HEARTH_ASSIGN(const View x, tracer.ViewAt(0));
  return GiveResult(tracer, LogicalNot(tracer, x));
}

Status Where(Tracer& tracer) {
  // Such as a guard for queries that see no key, which a causal mask never has.
  if (const std::optional<double> always = tracer.UniformAt(0))
    return GiveResult(tracer, OperandAt(tracer, *always != 0 ? 1 : 2));
  HEARTH_ASSIGN(View condition, tracer.ViewOrTableAt(0));
  HEARTH_ASSIGN(condition, Broadcasted(tracer, condition));
  HEARTH_ASSIGN(const View otherwise, LogicalNot(tracer, condition));
  HEARTH_ASSIGN(const View yes, CombineWithInput(tracer, op::kKeep, condition, 1));
  HEARTH_ASSIGN(const View no, CombineWithInput(tracer, op::kKeep, otherwise, 2));
  return GiveResult(tracer, CombineViews(tracer, op::kAdd, yes, no));
}

Status Clip(Tracer& tracer) {
  HEARTH_ASSIGN(View x, tracer.ViewAt(0));
  for (const auto& [op, attribute, input] :
       {std::tuple(op::kMax, "min", 1), std::tuple(op::kMin, "max", 2)}) {
    if (tracer.Has(input)) {
      HEARTH_ASSIGN(x, CombineWithInput(tracer, op, x, input));
    } else if (tracer.node().Has(attribute)) {
      HEARTH_ASSIGN(x, CombineWithNumber(tracer, op, x, tracer.node().Float(attribute, 0)));
    }
  }
  return tracer.Give(x);
}

Status Pow(Tracer& tracer) {
  HEARTH_ASSIGN(const View x, OperandAt(tracer, 0));
  HEARTH_ASSIGN(const Tensor given, tracer.ConstantAt(1));
  const double exponent = given.size() == 1 ? given.Number() : 0, size = std::abs(exponent);
  HEARTH_REQUIRE(size == 0.5 || size == 1 || size == 2 || size == 3,
                 "the fused path has only squares, cubes and square roots");
  HEARTH_ASSIGN(View y, size == 0.5 ? Activated(tracer, x, "sqrt") : x);
  for (int power = 1; power < size; ++power) {
    HEARTH_ASSIGN(y, CombineViews(tracer, op::kMul, y, x));
  }
  return GiveResult(tracer, exponent < 0 ? Activated(tracer, y, "reciprocal") : y);
}

constexpr std::pair<std::string_view, const char*> kFunctionOfOp[] = {
    {"Abs", "abs"},           {"Exp", "exp"},
    {"Log", "log"},           {"Reciprocal", "reciprocal"},
    {"Relu", "relu"},         {"Sigmoid", "sigmoid"},
    {"Softplus", "softplus"}, {"Sqrt", "sqrt"},
    {"Tanh", "tanh"}};

Status Function(Tracer& tracer) {
  const auto* entry = std::ranges::find_if(
      kFunctionOfOp, [&](const auto& each) { return each.first == tracer.node().op; });
  HEARTH_ASSIGN(const View x, tracer.ViewAt(0));
  return GiveResult(tracer, Activated(tracer, x, entry->second));
}

// The contrib operators take a bias as their second input.
Status Gelu(Tracer& tracer) {
  const Node& node = tracer.node();
  const bool curved = node.op.ends_with("FastGelu") || node.Text("approximate", "none") == "tanh";
  HEARTH_ASSIGN(View x, tracer.ViewAt(0));
  HEARTH_ASSIGN(x, WithBias(tracer, x, 1));
  return GiveResult(tracer, Activated(tracer, x, curved ? "gelu_tanh" : "gelu"));
}

// x * sigmoid(alpha * x)
Status Swish(Tracer& tracer) {
  const float alpha = tracer.node().Float("alpha", tracer.node().op == "Swish" ? 1 : 1.702f);
  HEARTH_ASSIGN(View x, tracer.ViewAt(0));
  x.factor *= alpha;
  HEARTH_ASSIGN(x, Activated(tracer, x, alpha == 1 ? "silu" : "sigmoid"));
  return GiveResult(tracer, alpha == 1 ? x : CombineWithInput(tracer, op::kMul, x, 0));
}

// Inputs: x, y, gate.
Status GatedAdd(Tracer& tracer) {
  HEARTH_ASSIGN(View y, OperandAt(tracer, 1));
  HEARTH_ASSIGN(y, CombineWithInput(tracer, op::kMul, y, 2));
  return GiveResult(tracer, CombineWithInput(tracer, op::kAdd, y, 0));
}

constexpr std::pair<std::string_view, LiftFunction> kElementwiseLifts[] = {
    {"Abs", Function},
    {"Add", Arithmetic},
    {"And", Commuting<op::kMul>},
    {"Cast", Forward},
    {"CastLike", Forward},
    {"Clip", Clip},
    {"Div", Arithmetic},
    {"Dropout", Forward},
    {"Equal", Commuting<op::kEqual>},
    {"Exp", Function},
    {"Gelu", Gelu},
    {"Greater", Comparison<1, false>},
    {"GreaterOrEqual", Comparison<0, true>},
    {"Identity", Forward},
    {"Less", Comparison<0, false>},
    {"LessOrEqual", Comparison<1, true>},
    {"Log", Function},
    {"Max", Commuting<op::kMax>},
    {"Min", Commuting<op::kMin>},
    {"Mul", Arithmetic},
    {"Neg", Neg},
    {"Not", Not},
    {"Or", Commuting<op::kMax>},
    {"Pow", Pow},
    {"Reciprocal", Function},
    {"Relu", Function},
    {"Sigmoid", Function},
    {"Softplus", Function},
    {"Sqrt", Function},
    {"Sub", Arithmetic},
    {"Swish", Swish},
    {"Tanh", Function},
    {"Where", Where},
    {"com.microsoft.BiasGelu", Gelu},
    {"com.microsoft.FastGelu", Gelu},
    {"com.microsoft.GatedAdd", GatedAdd},
    {"com.microsoft.Gelu", Gelu},
    {"com.microsoft.QuickGelu", Swish},
};

}  // namespace

LiftTable ElementwiseLifts() { return kElementwiseLifts; }

}  // namespace hearth
