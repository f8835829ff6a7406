#include "engine/fused/cpu/operators.h"

namespace hearth {
namespace {

// Pair i is x[i * kStride] and the element `distance` after it.
template <int kStride>
void Rotate(const float* __restrict x, const float* cos, const float* sin, int pairs, int distance,
            float* __restrict y) {
  for (int i = 0; i < pairs; ++i) {
    const float first = x[i * kStride];
    const float second = x[i * kStride + distance];
    y[i * kStride] = first * cos[i] - second * sin[i];
    y[i * kStride + distance] = first * sin[i] + second * cos[i];
  }
}

}  // namespace

CpuOperator Lower(const plan::Rotary& op) {
  return MakeOperator([op](const Step& step) {
    const int pairs = op.cos.columns;
    step.ForEachRow(op.out, [&](int row) {
      const size_t position = step.TableRow(op.out, row, op.positions);
      const float* cos_row = op.cos.plain + position * pairs;
      const float* sin_row = op.sin.plain + position * pairs;
      for (int at = 0; at < op.out.width; at += op.head_size) {
        const float* x = step.Row(op.input, row) + at;
        float* y = step.Row(op.out, row) + at;
        if (op.interleaved) {
          Rotate<2>(x, cos_row, sin_row, pairs, 1, y);
        } else {
          Rotate<1>(x, cos_row, sin_row, pairs, pairs, y);
        }
        std::copy(x + 2 * pairs, x + op.head_size, y + 2 * pairs);
      }
    });
  });
}

}  // namespace hearth
