#include <cmath>
#include <numbers>

#include "converter/graph/rewriter.h"
#include "converter/passes/passes.h"
#include "engine/generic/ops/op_tables.h"

namespace hearth {
namespace {

Rule ActivationRule(Pattern pattern, std::string_view op, const Attributes& attributes = {}) {
  return {std::move(pattern), [=](Rewriter& rewriter) -> Status {
            rewriter.Replace(0,
                             rewriter.Emit(op, {rewriter.Captured("x")}, std::nullopt, attributes));
            return {};
          }};
}

// x * (1 + curve) / 2, in each order in which exporters multiply it.
void AddGeluRules(std::vector<Rule>& rules, const Pattern& curve, const char* approximate) {
  const Pattern x = Any("x"), half = Number(0.5f), gate = Op("Add", {curve, Number(1)});
  for (const Pattern& product :
       {Op("Mul", {Op("Mul", {x, gate}), half}), Op("Mul", {Op("Mul", {x, half}), gate}),
        Op("Mul", {Op("Mul", {gate, half}), x})}) {
    rules.push_back(ActivationRule(product, "Gelu", {{"approximate", approximate}}));
  }
}

bool AveragesLastAxis(const Rewriter& rewriter, const Node& mean) {
  std::vector<int64_t> axes(mean.Ints("axes").begin(), mean.Ints("axes").end());
  if (mean.Input(1) != kNone && rewriter.value(mean.inputs[1]).constant) {
    axes = rewriter.value(mean.inputs[1]).constant->Ints();
  }
  const Value& x = rewriter.value(mean.inputs[0]);
  return mean.Int("keepdims", 1) != 0 && axes.size() == 1 &&
         (axes[0] == -1 || (x.fixed_rank && axes[0] == std::ssize(*x.shape) - 1));
}

// It has a weight of one, until FuseNormOperand finds another.
template <bool kCentered>
Status FuseNorm(Rewriter& rewriter) {
  const auto averages = [&](std::string_view label) {
    return AveragesLastAxis(rewriter, *rewriter.Producer(rewriter.Captured(label)));
  };
  const Constant epsilon = *rewriter.value(rewriter.Captured("epsilon")).constant;
  if ((kCentered && !averages("mean")) || !averages("variance") || epsilon.size() != 1 ||
      epsilon.shape.size() > 1 || epsilon.type == ElementType::kFloat64) {
    return Leave();
  }
  const ValueId one =
      rewriter.AddConstant(Constant::Of(ElementType::kFloat32, {}, std::vector{1.0f}));
  rewriter.Replace(0, rewriter.Emit(kCentered ? "LayerNormalization" : "RMSNormalization",
                                    {rewriter.Captured("x"), one}, std::nullopt,
                                    {{"epsilon", epsilon.Floats()}}));
  return {};
}

// Makes a vector the norm's weight, or its bias.
template <size_t kInput>
Status FuseNormOperand(Rewriter& rewriter) {
  const Node& norm = *rewriter.Producer(rewriter.Captured("norm"));
  if (norm.inputs.size() != 2 || norm.outputs.size() != 1 || norm.Int("axis", -1) != -1 ||
      rewriter.value(rewriter.Captured("vector")).constant->shape.size() != 1) {
    return Leave();
  }
  std::vector<ValueId> inputs(norm.inputs.begin(), norm.inputs.begin() + kInput);
  inputs.push_back(rewriter.Captured("vector"));
  rewriter.Replace(0, rewriter.Emit(norm.op, std::move(inputs), std::nullopt, norm.attributes));
  return {};
}

// `x` over the root of its mean square, as a quotient or as a product.
template <bool kCentered>
void AddNormRules(std::vector<Rule>& rules, const Pattern& x) {
  const Pattern variance =
      Op("ReduceMean", {Either({Op("Pow", {x, Number(2)}), Op("Mul", {x, x})})}, "variance");
  const Pattern padded = Op("Add", {variance, Const("epsilon")}), root = Op("Sqrt", {padded});
  const Pattern inverse =
      Either({Op("Reciprocal", {root}), Op("Div", {Number(1), root}), Op("Pow", {root, Number(-1)}),
              Op("Pow", {padded, Number(-0.5f)})});
  rules.push_back({Op("Div", {x, root}), FuseNorm<kCentered>});
  rules.push_back({Op("Mul", {x, inverse}), FuseNorm<kCentered>});
}

Status FuseBias(Rewriter& rewriter) {
  const ValueId product = rewriter.Captured("product"), bias = rewriter.Captured("bias");
  const Node& dense = *rewriter.Producer(product);
  if (dense.Input(2) != kNone || !rewriter.HasOneReader(product) ||
      rewriter.value(bias).constant->shape !=
          Shape{rewriter.value(dense.inputs[1]).matrix->rows()}) {
    return Leave();
  }
  rewriter.Replace(0, rewriter.Emit(op::kDense, {dense.inputs[0], dense.inputs[1], bias}));
  return {};
}

}  // namespace

Status FusePatterns(Graph& graph) {
  const Pattern x = Any("x");
  std::vector<Rule> rules = {
      {Op("Mul", {Op("LayerNormalization", {Any(), Number(1)}, "norm"), Const("vector")}),
       FuseNormOperand<1>},
      {Op("Mul", {Op("RMSNormalization", {Any(), Number(1)}, "norm"), Const("vector")}),
       FuseNormOperand<1>},
      {Op("Add", {Op("LayerNormalization", {}, "norm"), Const("vector")}), FuseNormOperand<2>},
      {Op("Add", {Op(op::kDense, {}, "product"), Const("bias")}), FuseBias},
      ActivationRule(Op("Mul", {x, Op("Sigmoid", {x})}), "Swish"),
  };
  AddNormRules<true>(rules, Op("Sub", {x, Op("ReduceMean", {x}, "mean")}));
  AddNormRules<false>(rules, x);
  constexpr float kRootTwo = std::numbers::sqrt2_v<float>;
  AddGeluRules(
      rules,
      Op("Erf", {Either({Op("Div", {x, Number(kRootTwo)}), Op("Mul", {x, Number(1 / kRootTwo)})})}),
      "none");
  const Pattern cubic = Op("Add", {x, Op("Mul", {Op("Pow", {x, Number(3)}), Number(0.044715f)})});
  AddGeluRules(rules,
               Op("Tanh", {Op("Mul", {cubic, Number(std::sqrt(2 / std::numbers::pi_v<float>))})}),
               "tanh");
  return Rewrite(graph, rules, DeadNodes::kKeep);
}

}  // namespace hearth
