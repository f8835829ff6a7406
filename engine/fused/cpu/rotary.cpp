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

// Tables narrower than half a head rotate only its first dimensions.
BuiltOperator BuildRotary(NodeReader& node) {
  HEARTH_ASSIGN(const Rows input, node.Input(0));
  HEARTH_ASSIGN(const Rows out, node.Output(0, input, input.width));
  HEARTH_ASSIGN(const Table cos, node.PlainMatrix(1));
  HEARTH_ASSIGN(const Table sin, node.PlainMatrix(2));
  HEARTH_ASSIGN(const int head_size, node.Int("head_size", 1, input.width));
  HEARTH_ASSIGN(const int interleaved, node.Int("interleaved", 0, 1));
  const int pairs = cos.columns;
  if (sin.columns != pairs || 2 * pairs > head_size || input.width % head_size != 0) {
    return Misshapen("its tables do not fit its heads");
  }
  const int table_rows = std::min(cos.rows, sin.rows);
  HEARTH_ASSIGN(const int short_rows, ReadShortRows(node, table_rows));
  return MakeOperator([=](const Step& step) {
    step.ForEachRow(out, [&](int row) {
      const size_t position = step.TableRow(out, row, table_rows, short_rows);
      const float* cos_row = cos.plain + position * pairs;
      const float* sin_row = sin.plain + position * pairs;
      for (int at = 0; at < out.width; at += head_size) {
        const float* x = step.Row(input, row) + at;
        float* y = step.Row(out, row) + at;
        if (interleaved != 0) {
          Rotate<2>(x, cos_row, sin_row, pairs, 1, y);
        } else {
          Rotate<1>(x, cos_row, sin_row, pairs, pairs, y);
        }
        std::copy(x + 2 * pairs, x + head_size, y + 2 * pairs);
      }
    });
  });
}

}  // namespace hearth
