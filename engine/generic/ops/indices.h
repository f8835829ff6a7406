// Turns the index operands of gathers and scatters into element offsets, checking each index.
#pragma once

#include "engine/generic/ops/strides.h"

namespace hearth {

// Slices of a tensor, each of `slice` consecutive elements.
struct Places {
  Shape shape;     // The shape of all the slices together.
  Tensor offsets;  // int64: the first element of each slice. Shape-only in a dry call.
  int64_t slice;
};

// Checks that `index` is in range, and counts a negative index from the end.
Result<int64_t> CheckIndex(int64_t index, int64_t size);

// Indexes as GatherElements and ScatterElements do.
Result<Places> ElementPlaces(const OpCall& call, const Tensor& x, const Tensor& indices);

// Indexes as GatherND and ScatterND do.
Result<Places> SlicePlaces(const OpCall& call, const Tensor& x, const Tensor& indices);

}  // namespace hearth
