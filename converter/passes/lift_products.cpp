// Products with weight matrices, and look-ups in them.
#include "converter/passes/lift_rules.h"
#include "converter/passes/weight_matrices.h"
#include "engine/ops/operators.h"

namespace hearth {
namespace {

Status LiftProduct(Rewriter& rewriter, Matrix weights) {
  HEARTH_ASSIGN(const RowShape x, rewriter.RowsAt(0));
  if (x.last != x.width || x.width != weights.columns()) {
    return Fail(ErrorCode::kUnsupported, "weight {} takes {} values, and a token has {} by {}",
                weights.name(), weights.columns(), x.width / x.last, x.last);
  }
  const RowShape rows = x.WithWidth(weights.rows());
  const ValueId product = rewriter.Emit(
      op::kLinear, {rewriter.node().inputs[0], rewriter.AddMatrix(std::move(weights))}, rows);
  HEARTH_ASSIGN(const ValueId out, AddBias(rewriter, product, kProductBias));
  rewriter.Replace(0, out);
  return {};
}

Status EmitEmbed(Rewriter& rewriter, Matrix table) {
  const ValueId tokens = IntegerInputBehind(rewriter, rewriter.node().inputs[1]);
  if (tokens == kNone) return Fail(ErrorCode::kUnsupported, "its indices are not the token ids");
  const RowShape out = RowShape{}.WithWidth(table.columns());
  rewriter.Replace(0,
                   rewriter.Emit(op::kEmbed, {tokens, rewriter.AddMatrix(std::move(table))}, out));
  return {};
}

}  // namespace

std::vector<Rule> ProductRules() {
  std::vector<Rule> rules = RulesForProducts(Row(), LiftProduct);
  for (Rule& rule : RulesForTables(EmitEmbed)) rules.push_back(std::move(rule));
  return rules;
}

}  // namespace hearth
