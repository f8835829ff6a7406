// How far a tensor is from what was expected. NaN equals NaN, and an infinity equals itself.
#pragma once

#include <cstdint>

#include "engine/tensor/tensor.h"

namespace hearth {

// An element may be off by `absolute + relative * |expected|`, as in numpy.allclose.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

struct Difference {
  int64_t mismatches = 0;
  int64_t worst = 0;  // The element that is furthest past its tolerance, or nearest to it.
  double largest = 0;
  // The error's root mean square divided by that of the expected elements, or by 1 if those are all
  // zero. A mask value, such as -1e9 in both tensors, counts as zero, since it would hide any
  // error.
  double relative_error = 0;
};

// The tensors must have the same size, but may have any types.
Difference Compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance = {});

// The coordinates of the element that is `index`th in row-major order.
Shape CoordinatesOf(int64_t index, const Shape& shape);

}  // namespace hearth
