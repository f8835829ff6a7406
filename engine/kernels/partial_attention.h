// Partial attention results for a few queries over some spans of positions, in the caller's memory.
#pragma once

#include <algorithm>
#include <cmath>

#include "engine/kernels/kernel_set.h"

namespace hearth {

struct Partials {
  std::byte* data;
  int head_size;

  // A query has a PartialAttention in a cache line of its own, and then its output.
  static size_t QueryBytes(int head_size) {
    return kCacheLineBytes + RoundUp(head_size, kValuePadding) * sizeof(float);
  }
  PartialAttention& Totals(int query) const {
    return *reinterpret_cast<PartialAttention*>(data + query * QueryBytes(head_size));
  }
  float* Output(int query) const {
    return reinterpret_cast<float*>(data + query * QueryBytes(head_size) + kCacheLineBytes);
  }

  // Merges in the results of a later span. A query that saw no key has a sum of zero.
  void Fold(const Partials& later, int queries) const {
    for (int query = 0; query < queries; ++query) {
      const PartialAttention& part = later.Totals(query);
      PartialAttention& result = Totals(query);
      const float* from = later.Output(query);
      float* to = Output(query);
      if (part.sum == 0) continue;
      if (result.sum == 0) {
        result = part;
        std::copy_n(from, head_size, to);
        continue;
      }
      const float maximum = std::max(result.maximum, part.maximum);
      const float kept = std::exp(result.maximum - maximum);
      const float added = std::exp(part.maximum - maximum);
      result = {maximum, result.sum * kept + part.sum * added};
      for (int i = 0, end = head_size; i < end; ++i) to[i] = to[i] * kept + from[i] * added;
    }
  }

  // `sink`, if not null, is an extra score in the softmax, whose weight goes to no value.
  void Finish(int query, const float* sink, float* out) const {
    const auto [maximum, sum] = Totals(query);
    const float inverse = 1 / (sum + (sink == nullptr ? 0 : std::exp(*sink - maximum)));
    const float* from = Output(query);
    for (int i = 0, end = head_size; i < end; ++i) out[i] = from[i] * inverse;
  }
};

}  // namespace hearth
