// Axes, broadcasting, and walks over tensors whose elements lie at any strides.
#pragma once

#include <array>
#include <initializer_list>

#include "engine/generic/ops/op_call.h"

namespace hearth {

using Strides = std::vector<int64_t>;  // In elements.

// Counts a negative axis from the end.
Result<int> CheckAxis(int64_t axis, int rank);
// As CheckAxis, and refuses repeated axes.
Result<std::vector<int>> CheckAxes(std::span<const int64_t> axes, int rank);

// The product of the dimensions from `first` up to `end`, or to the last.
int64_t Extent(const Shape& shape, int first, int end = kMaxRank);
// The dimensions from `first` up to `end`, or to the last.
Shape Dimensions(const Shape& shape, int first, int end = kMaxRank);
Shape Join(Shape front, const Shape& back);

Strides StridesOf(const Shape& shape);
Result<Shape> Broadcast(const Shape& a, const Shape& b);
// The strides that read a tensor of shape `from` as if it had been broadcast to `to`.
Strides BroadcastStrides(const Shape& from, const Shape& to);

// The offset, under `strides`, of element `index` in the row-major order of `shape`.
int64_t OffsetOf(int64_t index, const Shape& shape, const Strides& strides);

// Elements that are consecutive in row-major order, and evenly spaced in each operand.
struct Stretch {
  static constexpr size_t kOperands = 3;
  int64_t first;
  int64_t count;
  std::array<int64_t, kOperands> at;
  std::array<int64_t, kOperands> step;
};

// Covers `shape`, which is not empty, with the longest stretches, on several threads.
void ForEachStretch(const OpCall& call, const Shape& shape, std::initializer_list<Strides> operands,
                    FunctionRef<void(const Stretch&)> body);

// A view of a tensor's elements, with its own offset and strides.
struct StridedView {
  const Tensor& tensor;
  Strides strides;
  int64_t offset = 0;
};

// Does nothing if either side has no elements.
void CopyStrided(const OpCall& call, const Shape& shape, const StridedView& from,
                 const StridedView& to);
Result<Tensor> Materialize(const OpCall& call, Shape shape, const StridedView& view);

// Calls `body` with a zero of the unsigned type that is as wide as the tensor's elements.
template <class Body>
void VisitWidth(const Tensor& tensor, const Body& body) {
  switch (tensor.element_bytes()) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    default: return body(uint64_t{});
  }
}

}  // namespace hearth
