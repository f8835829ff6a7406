// Operators that only pick rows or columns.
#include "engine/ops/operators.h"

namespace hearth {

BuiltOperator BuildEmbed(NodeReader& node) {
  HEARTH_TRY(node.Tokens(0));
  HEARTH_ASSIGN(const Weights table, node.Matrix(1));
  HEARTH_ASSIGN(const Rows out, node.Output(0, {RowSet::kAll}, table.columns));
  int& embedded = node.context().embedded_tokens;
  embedded = embedded == 0 ? table.rows : std::min(embedded, table.rows);
  return MakeOperator([=](const Step& step) {
    step.ForEachRow(out, [&](int row) { table.ReadRow(step.tokens[row], step.Row(out, row)); });
  });
}

BuiltOperator BuildSampledRows(NodeReader& node) {
  HEARTH_ASSIGN(const Rows input, node.Input(0));
  if (input.set != RowSet::kAll) return Misshapen("its input is sampled already");
  HEARTH_ASSIGN(const Rows out, node.Output(0, {RowSet::kSampled}, input.width));
  return MakeOperator([=](const Step& step) {
    step.ForEachRow(out, [&](int row) {
      std::copy_n(step.Row(input, step.sampled_rows[row]), out.width, step.Row(out, row));
    });
  });
}

BuiltOperator BuildColumns(NodeReader& node) {
  HEARTH_ASSIGN(const Rows input, node.Input(0));
  HEARTH_ASSIGN(const int first, node.Int("first", 0, input.width - 1));
  HEARTH_ASSIGN(const int count, node.Int("count", 1, input.width - first));
  HEARTH_ASSIGN(const Rows out, node.Output(0, input, count));
  return MakeOperator([=](const Step& step) {
    step.ForEachRow(out, [&](int row) {
      std::copy_n(step.Row(input, row) + first, count, step.Row(out, row));
    });
  });
}

}  // namespace hearth
