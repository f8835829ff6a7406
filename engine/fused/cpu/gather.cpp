// Operators that only pick rows or columns.
#include "engine/fused/cpu/operators.h"

namespace hearth {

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

BuiltOperator BuildPick(NodeReader& node) {
  struct Run {
    Rows input;
    int first, count;
    float sign;
  };
  HEARTH_ASSIGN(const auto numbers, node.Ints("runs"));
  HEARTH_ASSIGN(const Rows out, node.Output(0));
  std::vector<Run> runs;
  int64_t width = 0;
  for (size_t at = 0; at + 4 <= numbers.size(); at += 4) {
    const int64_t index = numbers[at], first = numbers[at + 1], count = numbers[at + 2];
    if (index < 0 || index >= node.inputs()) return Misshapen("a run has no input");
    HEARTH_ASSIGN(const Rows input, node.Input(static_cast<int>(index)));
    if (input.set != out.set || first < 0 || count < 0 || count > input.width - first) {
      return Misshapen("a run is outside its input");
    }
    runs.push_back({input, static_cast<int>(first), static_cast<int>(count),
                    numbers[at + 3] < 0 ? -1.0f : 1.0f});
    width += count;
  }
  if (width != out.width) return Misshapen("its runs do not fill its output");
  return MakeOperator([out, runs = std::move(runs)](const Step& step) {
    step.ForEachRow(out, [&](int row) {
      float* y = step.Row(out, row);
      for (const Run& run : runs) {
        const float* x = step.Row(run.input, row) + run.first;
        y = std::transform(x, x + run.count, y,
                           [sign = run.sign](float value) { return sign * value; });
      }
    });
  });
}

BuiltOperator BuildPositionRows(NodeReader& node) {
  HEARTH_ASSIGN(const Table table, node.PlainMatrix(0));
  HEARTH_ASSIGN(const Rows out, node.Output(0));
  if (table.columns != out.width) return Misshapen("its table does not fit its output");
  HEARTH_ASSIGN(const int short_rows, ReadShortRows(node, table.rows));
  return MakeOperator([=](const Step& step) {
    step.ForEachRow(out, [&](int row) {
      const size_t position = step.TableRow(out, row, table.rows, short_rows);
      std::copy_n(table.plain + position * out.width, out.width, step.Row(out, row));
    });
  });
}

}  // namespace hearth
