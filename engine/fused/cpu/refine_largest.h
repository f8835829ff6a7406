#pragma once

#include "engine/fused/cpu/operator.h"

namespace hearth {

// `out` is the product of `input` with the codes of `matrix`. Adds what the residuals contribute
// to each row's largest values. Those are the logits that carry the probability, so an output head
// has the quality of 6 bits and reads only 4.
void RefineLargest(const Step& step, const QuantizedMatrix& matrix, const Rows& input,
                   const Rows& out);

}  // namespace hearth
