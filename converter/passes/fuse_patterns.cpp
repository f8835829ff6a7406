#include <cmath>
#include <numbers>

#include "converter/graph/rewriter.h"
#include "converter/passes/passes.h"
#include "engine/ops/onnx/op_tables.h"

namespace hearth {
namespace {

Rule Activation(Pattern pattern, std::string_view op, const Attributes& attributes = {}) {
  return {std::move(pattern), [=](Rewriter& rewriter) -> Status {
            rewriter.Replace(0, rewriter.Emit(op, {rewriter.Captured("x")}, std::nullopt, attributes));
            return {};
          }};
}

// x * (1 + curve) / 2, in each order in which exporters multiply it.
void AddGeluRules(std::vector<Rule>& rules, const Pattern& curve, const char* approximate) {
  const Pattern x = Any("x"), half = Number(0.5f), gate = Op("Add", {curve, Number(1)});
  for (const Pattern& product : {Op("Mul", {Op("Mul", {x, gate}), half}), Op("Mul", {Op("Mul", {x, half}), gate}),
                                 Op("Mul", {Op("Mul", {gate, half}), x})}) {
    rules.push_back(Activation(product, "Gelu", {{"approximate", approximate}}));
  }
}

bool AveragesLastAxis(const Rewriter& rewriter, std::string_view label) {
  const Node& mean = *rewriter.Producer(rewriter.Captured(label));
  std::vector<int64_t> axes(mean.Ints("axes").begin(), mean.Ints("axes").end());
  if (mean.Input(1) != kNone && rewriter.value(mean.inputs[1]).constant) {
    axes = rewriter.value(mean.inputs[1]).constant->Ints();
  }
  const auto& shape = rewriter.value(rewriter.Captured("x")).shape;
  return mean.Int("keepdims", 1) != 0 && axes.size() == 1 &&
         (axes[0] == -1 || (shape && axes[0] == std::ssize(*shape) - 1));
}

Status FuseLayerNorm(Rewriter& rewriter) {
  const auto constant = [&](std::string_view label) { return rewriter.value(rewriter.Captured(label)).constant; };
  if (!AveragesLastAxis(rewriter, "mean") || !AveragesLastAxis(rewriter, "variance") ||
      !constant("epsilon")->shape.empty() || constant("epsilon")->type == ElementType::kFloat64) {
    return Leave();
  }
  rewriter.Replace(0, rewriter.Emit("LayerNormalization",
                                    {rewriter.Captured("x"), rewriter.Captured("weight"), rewriter.Captured("bias")},
                                    std::nullopt, {{"epsilon", constant("epsilon")->Floats()}}));
  return {};
}

Status FuseBias(Rewriter& rewriter) {
  const ValueId product = rewriter.Captured("product"), bias = rewriter.Captured("bias");
  const Node& dense = *rewriter.Producer(product);
  if (dense.Input(2) != kNone || rewriter.Readers(product) != 1 ||
      rewriter.value(bias).constant->shape != Shape{rewriter.value(dense.inputs[1]).matrix->rows()}) {
    return Leave();
  }
  rewriter.Replace(0, rewriter.Emit(op::kDense, {dense.inputs[0], dense.inputs[1], bias}));
  return {};
}

}  // namespace

Status FusePatterns(Graph& graph) {
  const Pattern x = Any("x");
  const Pattern deviation = Op("Sub", {x, Op("ReduceMean", {x}, "mean")});
  const Pattern variance =
      Op("ReduceMean", {Either({Op("Pow", {deviation, Number(2)}), Op("Mul", {deviation, deviation})})}, "variance");
  const Pattern unit = Op("Div", {deviation, Op("Sqrt", {Op("Add", {variance, Const("epsilon")})})});
  std::vector<Rule> rules = {
      {Op("Add", {Op("Mul", {unit, Const("weight")}), Const("bias")}), FuseLayerNorm},
      {Op("Add", {Op(op::kDense, {}, "product"), Const("bias")}), FuseBias},
      Activation(Op("Mul", {x, Op("Sigmoid", {x})}), "Swish"),
  };
  constexpr float kRootTwo = std::numbers::sqrt2_v<float>;
  AddGeluRules(rules, Op("Erf", {Either({Op("Div", {x, Number(kRootTwo)}), Op("Mul", {x, Number(1 / kRootTwo)})})}), "none");
  const Pattern cubic = Op("Add", {x, Op("Mul", {Op("Pow", {x, Number(3)}), Number(0.044715f)})});
  AddGeluRules(rules, Op("Tanh", {Op("Mul", {cubic, Number(std::sqrt(2 / std::numbers::pi_v<float>))})}), "tanh");
  return Rewrite(graph, rules, DeadNodes::kKeep);
}

}  // namespace hearth
