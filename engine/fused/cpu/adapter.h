#pragma once

#include "engine/fused/cpu/operator.h"

namespace hearth {

// Adds to each row of a product's outputs the updates of that row's adapter.
void ApplyAdapters(const Step& step, const plan::Linear& linear);

}  // namespace hearth
