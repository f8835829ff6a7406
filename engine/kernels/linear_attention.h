// Linear attention over all heads, for both paths: how it is cut into the kernel's tiles.
//
// Each value head has a state of [key_size][value_size], stored as blocks of kRecurrenceColumns
// columns. Neighbouring value heads may share a key head. Queries are shared likewise, or several
// read the same state.
#pragma once

#include <algorithm>

#include "engine/base/result.h"
#include "engine/kernels/kernel_set.h"

namespace hearth {

struct LinearAttention {
  // The widths of a token's operands. `decay` and `beta` are 0 if the update rule has none.
  struct Widths {
    int64_t query, key, value, decay, beta;
  };
  struct Operands {
    TokenFloats query, key, value;
    TokenFloats decay;  // As factors, not as their logarithms.
    TokenFloats beta;
    float* out = nullptr;  // If null, the tokens only update the state, and `query` is not read.
    size_t out_stride = 0;

    Operands From(int64_t token) const;
  };

  // Fails if the widths do not fit the heads. A `scale` of 0 stands for 1 / sqrt(key_size).
  static Result<LinearAttention> Of(const Widths& widths, int64_t query_heads, int64_t value_heads,
                                    float scale);

  int out_width() const { return std::max(query_heads, value_heads) * value_size; }
  int blocks_per_head() const { return CeilDiv(value_size, kRecurrenceColumns); }
  int blocks() const { return value_heads * blocks_per_head(); }
  size_t block_floats() const { return size_t{kRecurrenceColumns} * key_size; }

  // Runs `tokens` tokens through one block of the state, which is at `state`. `spare` has room for
  // another block.
  void Run(const KernelSet& kernels, int block, const Operands& operands, int tokens, float* state,
           float* spare) const;

  int query_heads;
  int key_heads;
  int value_heads;
  int key_size;
  int value_size;
  int decay_width;
  int beta_width;
  float scale;
};

}  // namespace hearth
