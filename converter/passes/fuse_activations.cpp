#include "converter/graph/rewriter.h"
#include "converter/passes/passes.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

Status FuseGate(Rewriter& rewriter) {
  const Node& activation = *rewriter.Producer(rewriter.Captured("activated"));
  if (activation.inputs.size() != 1) return Leave();
  const ValueId x = activation.inputs[0];
  const ValueId factor = rewriter.Captured("factor");
  const auto rows = rewriter.value(x).rows;
  if (rewriter.value(factor).rows->width != rows->width ||
      rewriter.value(rewriter.node().outputs[0]).rows->width != rows->width)
    return Leave();
  rewriter.Replace(0,
                   factor == x && activation.Text("function", "") == "sigmoid"
                       ? rewriter.Emit(op::kActivation, {x}, rows, {{"function", "silu"}})
                       : rewriter.Emit(op::kActivation, {x, factor}, rows, activation.attributes));
  return {};
}

}  // namespace

Status FuseActivations(Graph& graph) {
  const Rule rules[] = {
      {Op(op::kMul, {Op(op::kActivation, {Any()}, "activated"), Row("factor")}), FuseGate},
  };
  return Rewrite(graph, rules);
}

}  // namespace hearth
