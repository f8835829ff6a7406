#pragma once

#include "engine/fused/cpu/operator.h"

namespace hearth {

// `out` is the product of `input` with the 4-bit codes of `matrix`. Adds the residuals'
// contribution to the largest values of each row. Those logits carry nearly all the probability, so
// an output head gets the quality of 6 bits while reading only 4.
// The scratch memory must hold a padded row of `input`.
void RefineLargest(const Step& step, const QuantizedMatrix& matrix, const Rows& input,
                   const Rows& out);

}  // namespace hearth
