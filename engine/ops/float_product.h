// Float matrix products, on oneDNN. Their bits depend on the row count.
#pragma once

#include <cstddef>

namespace hearth {

// out[rows][outputs] = input[rows][depth] times the transpose of weights[outputs][depth].
struct FloatProduct {
  const float* input;
  size_t input_stride;
  const float* weights;
  float* out;
  size_t out_stride;
  int rows;
  int outputs;
  int depth;
};

// Runs on the calling thread alone. If oneDNN fails, `out` is NaN, which generation reports.
void MultiplyFloats(const FloatProduct& product);

}  // namespace hearth
