// Operators that only pick rows or columns.
#include "engine/fused/cpu/operators.h"

namespace hearth {

CpuOperator Lower(const plan::Embed& op) {
  return MakeOperator([op](const Step& step) {
    step.ForEachRow(op.out, [&](int row) {
      if (step.tokens[row] >= 0) return op.ReadRow(step.tokens[row], step.Row(op.out, row));
      const SequenceRows& sequence = step.SequenceOf(row);
      std::copy_n(sequence.given_rows[row - sequence.first_row], op.out.width,
                  step.Row(op.out, row));
    });
  });
}

CpuOperator Lower(const plan::SampledRows& op) {
  return MakeOperator([op](const Step& step) {
    step.ForEachRow(op.out, [&](int row) {
      std::copy_n(step.Row(op.input, step.sampled_rows[row]), op.out.width, step.Row(op.out, row));
    });
  });
}

CpuOperator Lower(const plan::Pick& op) {
  return MakeOperator([op](const Step& step) {
    step.ForEachRow(op.out, [&](int row) {
      float* y = step.Row(op.out, row);
      for (const plan::Pick::Run& run : op.runs) {
        const float* x = step.Row(run.input, row) + run.first;
        y = std::transform(x, x + run.count, y,
                           [sign = run.sign](float value) { return sign * value; });
      }
    });
  });
}

CpuOperator Lower(const plan::PositionRows& op) {
  return MakeOperator([op](const Step& step) {
    step.ForEachRow(op.out, [&](int row) {
      const size_t position = step.TableRow(op.out, row, op.positions);
      std::copy_n(op.table.plain + position * op.out.width, op.out.width, step.Row(op.out, row));
    });
  });
}

}  // namespace hearth
