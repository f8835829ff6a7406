// Builds a paged attention node from the labels of queries, keys and values.
#pragma once

#include "converter/lift/tracer.h"

namespace hearth {

// Broadcasts the axes before the last two to those of `like`, and merges them into one head axis.
Result<Tensor> AsHeads(const Tracer& tracer, const Tensor& labels, const Shape& like);

// `values` has the same heads and positions as `scores.keys`. Both start with the cached positions,
// unless `keeps_past` says that the source node appends to its KV cache itself. Returns a view of
// [head, token, size].
Result<View> EmitAttention(Tracer& tracer, const Scores& scores, const View& values,
                           bool keeps_past);

}  // namespace hearth
