// Turns the index operands of gathers and scatters into places, after checking each index.
#pragma once

#include "engine/generic/ops/strides.h"

namespace hearth {

// Slices of a tensor, each of `slice` consecutive elements.
struct Places {
  Shape shape;     // Of all the slices, put together.
  Tensor offsets;  // int64: the first element of each slice. Hollow in a dry call.
  int64_t slice;
};

// `index`, counted from the end if it is negative.
Result<int64_t> CheckIndex(int64_t index, int64_t size);

// As GatherElements and ScatterElements index.
Result<Places> ElementPlaces(const OpCall& call, const Tensor& x, const Tensor& indices);

// As GatherND and ScatterND index.
Result<Places> SlicePlaces(const OpCall& call, const Tensor& x, const Tensor& indices);

}  // namespace hearth
