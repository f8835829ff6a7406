#include "engine/generic/ops/indices.h"

namespace hearth {

Result<int64_t> CheckIndex(int64_t index, int64_t size) {
  HEARTH_REQUIRE(index >= -size && index < size, "index {} is outside an axis of {}", index, size);
  return index < 0 ? index + size : index;
}

Result<Places> ElementPlaces(const OpCall& call, const Tensor& x, const Tensor& indices) {
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("axis", 0), x.rank()));
  bool fits = indices.rank() == x.rank();
  for (int other = 0; fits && other < x.rank(); ++other) {
    fits = other == axis || indices.dim(other) <= x.dim(other);
  }
  HEARTH_REQUIRE(fits, "the indices {} do not fit {}", Describe(indices.shape()),
                 Describe(x.shape()));
  HEARTH_ASSIGN(const Tensor offsets, call.New(ElementType::kInt64, {indices.size()}));
  Strides strides = StridesOf(x.shape());
  const int64_t stride = std::exchange(strides[axis], 0);
  for (int64_t at = 0; at < offsets.size() && !call.dry(); ++at) {
    HEARTH_ASSIGN(const int64_t index, CheckIndex(indices.Int(at), x.dim(axis)));
    offsets.data<int64_t>()[at] = OffsetOf(at, indices.shape(), strides) + index * stride;
  }
  return Places{indices.shape(), offsets, 1};
}

Result<Places> SlicePlaces(const OpCall& call, const Tensor& x, const Tensor& indices) {
  const int64_t batch_axes = call.node().Int("batch_dims", 0);
  const int batch = static_cast<int>(batch_axes);
  HEARTH_REQUIRE(batch_axes >= 0 && batch_axes < indices.rank() &&
                     indices.dim(-1) <= x.rank() - batch &&
                     Dimensions(x.shape(), 0, batch) == Dimensions(indices.shape(), 0, batch),
                 "the indices {} do not fit {}", Describe(indices.shape()), Describe(x.shape()));
  const int depth = static_cast<int>(indices.dim(-1));
  const Shape listed = Dimensions(indices.shape(), 0, indices.rank() - 1);
  HEARTH_ASSIGN(const Tensor offsets, call.New(ElementType::kInt64, listed));
  const Strides strides = StridesOf(x.shape());
  const int64_t batch_slices = Extent(listed, batch);
  const int64_t batch_elements = Extent(x.shape(), batch);
  for (int64_t at = 0; at < offsets.size() && !call.dry(); ++at) {
    int64_t offset = at / batch_slices * batch_elements;
    for (int axis = 0; axis < depth; ++axis) {
      HEARTH_ASSIGN(const int64_t index,
                    CheckIndex(indices.Int(at * depth + axis), x.dim(batch + axis)));
      offset += index * strides[batch + axis];
    }
    offsets.data<int64_t>()[at] = offset;
  }
  return Places{Join(listed, Dimensions(x.shape(), batch + depth)), offsets,
                Extent(x.shape(), batch + depth)};
}

}  // namespace hearth
