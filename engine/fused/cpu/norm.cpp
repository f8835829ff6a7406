#include "engine/fused/cpu/operators.h"

namespace hearth {

CpuOperator Lower(const plan::Norm& op) {
  return MakeOperator([op](const Step& step) {
    step.ForEachRow(op.out, [&](int row) {
      for (int at = 0; at < op.out.width; at += op.norm.size)
        step.kernels->normalize(op.norm, step.Row(op.input, row) + at, step.Row(op.out, row) + at);
    });
  });
}

}  // namespace hearth
