#include <algorithm>

#include "converter/passes/passes.h"
#include "converter/passes/weight_matrices.h"
#include "engine/generic/ops/op_tables.h"

namespace hearth {
namespace {

bool HoldsDoubles(const Rewriter& rewriter, size_t input) {
  return rewriter.value(rewriter.node().inputs[input]).type == ElementType::kFloat64;
}

Status Emit(Rewriter& rewriter, std::string_view op, Matrix weights, size_t bias,
            Attributes attributes = {}) {
  const Node& node = rewriter.node();
  if (HoldsDoubles(rewriter, 1)) return Leave();
  // TorchScript only numbers a weight that it has transposed. Adapters need the layer's name.
  const std::string name = weights.name().starts_with("onnx::MatMul") ? node.name : "";
  rewriter.Replace(
      0, rewriter.Emit(
             op, {node.inputs[0], rewriter.AddMatrix(std::move(weights), name), node.Input(bias)},
             std::nullopt, std::move(attributes)));
  return {};
}

Status PackProduct(Rewriter& rewriter, Matrix weights) {
  return Emit(rewriter, op::kDense, std::move(weights), kProductBias);
}

Status PackGemm(Rewriter& rewriter, Matrix weights) {
  const Node& node = rewriter.node();
  if (node.Int("transA", 0) != 0 || node.Float("alpha", 1) != 1) return Leave();
  if (node.Input(2) != kNone) {
    HEARTH_ASSIGN(const Constant bias, rewriter.ConstantAt(2));
    const Shape row = {1, weights.rows()};
    if (node.Float("beta", 1) != 1 || (bias.shape != row && bias.shape != Shape{row[1]}))
      return Leave();
  }
  return Emit(rewriter, op::kDense, std::move(weights), 2);
}

Status PackConv(Rewriter& rewriter, bool even_2d) {
  HEARTH_ASSIGN(Constant weights, rewriter.ConstantAt(1));
  if (weights.shape.size() == 4 && !even_2d) return Leave();
  if (rewriter.node().Int("group", 1) != 1 || weights.shape.size() < 3 || weights.size() == 0)
    return Leave();
  Attributes attributes = rewriter.node().attributes;
  attributes.erase("group");
  const Attribute kernel = Shape(weights.shape.begin() + 2, weights.shape.end());
  if (attributes.try_emplace("kernel_shape", kernel).first->second != kernel) return Leave();
  weights.shape = {weights.shape[0], weights.size() / weights.shape[0]};
  HEARTH_ASSIGN(Matrix matrix, Matrix::FromFloats(std::move(weights)));
  return Emit(rewriter, op::kConv, std::move(matrix), 2, std::move(attributes));
}

Status PackTables(Graph& graph, bool all_tables) {
  std::vector<std::shared_ptr<const Matrix>> products;
  for (const Node& node : graph.nodes) {
    if (node.op == op::kDense) products.push_back(graph.values[node.inputs[1]].matrix);
  }
  return Rewrite(
      graph, RulesForTables([&](Rewriter& rewriter, Matrix table) -> Status {
        const Node& node = rewriter.node();
        const bool floats = node.op == "Gather";
        if (HoldsDoubles(rewriter, 0) ||
            (floats && !all_tables &&
             std::none_of(products.begin(), products.end(),
                          [&](const auto& head) { return table.SameWeights(*head); }))) {
          return Leave();
        }
        const auto type = static_cast<int64_t>(rewriter.value(node.inputs[floats ? 0 : 2]).type);
        rewriter.Replace(
            0, rewriter.Emit(op::kLookup, {node.inputs[1], rewriter.AddMatrix(std::move(table))},
                             std::nullopt, {{"dtype", IntAttribute(type)}}));
        return {};
      }));
}

}  // namespace

Status PackWeights(Graph& graph, bool all_tables, bool all_convolutions) {
  std::vector<Rule> rules = RulesForProducts(Any(), PackProduct);
  rules.push_back(RuleForGemm(PackGemm));
  rules.push_back({Op("Conv", {Any()}),
                   [=](Rewriter& rewriter) { return PackConv(rewriter, all_convolutions); },
                   {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"}});
  HEARTH_TRY(Rewrite(graph, rules));
  return PackTables(graph, all_tables);
}

}  // namespace hearth
