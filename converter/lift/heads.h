// From the labels of queries, keys and values to paged attention.
#pragma once

#include "converter/lift/tracer.h"

namespace hearth {

// All axes before the last two as one, after broadcasting them to those of `like`.
Result<Tensor> AsHeads(const Tracer& tracer, const Tensor& labels, const Shape& like);

// `values` are labelled as the scores' keys are. Both start with the past, unless `keeps_past` says
// that the node appends them to it by itself. Gives [head, token, size].
Result<View> EmitAttention(Tracer& tracer, const Scores& scores, const View& values,
                           bool keeps_past);

}  // namespace hearth
