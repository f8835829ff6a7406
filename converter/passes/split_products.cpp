#include <set>

#include "converter/graph/rewriter.h"
#include "converter/passes/passes.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

// The values that something reads whole. Their matrices would be stored and read twice.
std::set<ValueId> ReadWhole(const Graph& graph) {
  std::set<ValueId> whole;
  for (const Node& node : graph.nodes) {
    if (node.op != op::kColumns) whole.insert(node.inputs.begin(), node.inputs.end());
  }
  return whole;
}

Status SplitProduct(Rewriter& rewriter, bool biased) {
  const int first = static_cast<int>(rewriter.node().Int("first", 0));
  const int count = static_cast<int>(rewriter.node().Int("count", 0));
  const auto rows = rewriter.value(rewriter.node().outputs[0]).rows;
  const Value weights = rewriter.value(rewriter.Captured("weights"));
  const ValueId part = rewriter.AddMatrix(weights.matrix->SomeRows(first, count), weights.name);
  ValueId out = rewriter.Emit(op::kLinear, {rewriter.Captured("x"), part}, rows);
  if (biased) {
    const std::vector<float> whole = rewriter.value(rewriter.Captured("bias")).constant->Floats();
    std::vector<float> bias(count);
    for (int i = 0; i < count; ++i) bias[i] = whole[(first + i) % whole.size()];
    const Constant constant = Constant::Of(ElementType::kFloat32, {count}, std::move(bias));
    out = rewriter.Emit(op::kAdd, {out, rewriter.AddConstant(constant)}, rows);
  }
  rewriter.Replace(0, out);
  return {};
}

}  // namespace

Status SplitProducts(Graph& graph) {
  const Pattern product = Op(op::kLinear, {Any("x"), Any("weights")});
  const std::set<ValueId> whole = ReadWhole(graph);
  const auto split = [&](bool biased) {
    return [&whole, biased](Rewriter& rewriter) {
      return whole.contains(rewriter.node().inputs[0]) ? Leave() : SplitProduct(rewriter, biased);
    };
  };
  const Rule rules[] = {
      {Op(op::kColumns, {product}), split(false), {"first", "count"}},
      {Op(op::kColumns, {Op(op::kAdd, {product, Const("bias")})}), split(true), {"first", "count"}},
  };
  return Rewrite(graph, rules);
}

}  // namespace hearth
