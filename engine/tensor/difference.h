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
  // The error's root mean square over that of the expected elements, or over 1 if all are zero.
  // A mask, such as -1e9 on both sides, would hide any error, and so counts as zero.
  double relative_error = 0;
};

// The two have the same size, and any types.
Difference Compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance = {});

// The coordinates of the element that is `index`th in row-major order.
Shape CoordinatesOf(int64_t index, const Shape& shape);

}  // namespace hearth
