// Single products and attentions on a GPU, for a graph whose tensors stay in the host's memory.
// Each call copies its operands in and its result out, and waits for the device.
#pragma once

#include "engine/base/function_ref.h"
#include "engine/gpu/model_context.h"
#include "engine/kernels/weights.h"

namespace hearth::gpu {

// With fewer rows, or queries, the copying and the waiting take longer than the CPU would.
inline constexpr int64_t kLeastOffloadedRows = 32;

// `weights` and `bias` are in `package`. The rows of `input` and of `out` have no gaps.
Status OffloadProduct(ModelContext& context, const Package& package, const Weights& weights,
                      std::span<const float> bias, const float* input, int64_t rows, float* out);

// Attention without a mask. A row has the elements of all heads.
struct OffloadedAttention {
  using Reader = FunctionRef<void(int position, float* row)>;

  int heads, head_size, value_size;
  int queries, keys;
  float scale;
  bool may_round;  // Keys and values, to 16 bits.
  Reader query, key, value;
  FunctionRef<void(int position, const float* row)> write;
};

// The callbacks may run on another thread.
Status OffloadAttention(ModelContext& context, const OffloadedAttention& attention);

}  // namespace hearth::gpu
