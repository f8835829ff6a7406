// Operators that pick elements by index or by a condition.
#include <algorithm>
#include <cstring>

#include "engine/generic/ops/indices.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

// Fills `y` with slices of `x`, the first element of each being `offset(its number)`.
template <class Offset>
void CopySlices(const OpCall& call, const Tensor& x, int64_t slice, const Tensor& y,
                Offset offset) {
  if (y.data() == nullptr) return;
  const size_t element = x.element_bytes();
  call.ForRanges(y.size() / slice, slice + 8, [&](int64_t first, int64_t end) {
    for (int64_t at = first; at < end; ++at) {
      std::memcpy(y.data() + at * slice * element, x.data() + offset(at) * element,
                  slice * element);
    }
  });
}

template <Result<Places> (*kFind)(const OpCall&, const Tensor&, const Tensor&)>
Status GatherPlaces(OpCall& call) {
  HEARTH_ASSIGN(const Places places, kFind(call, call.in(0), call.in(1)));
  HEARTH_ASSIGN(const Tensor y, call.New(call.in(0).type(), places.shape));
  const int64_t* offsets = places.offsets.data<int64_t>();
  CopySlices(call, call.in(0), places.slice, y, [=](int64_t at) { return offsets[at]; });
  return call.Give(y);
}

Status GatherInput(OpCall& call) {
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("axis", 0), call.in(0).rank()));
  return call.Give(Gather(call, call.in(0), call.in(1), axis));
}

// The row-major positions of the elements that are not zero.
Result<Tensor> TruePositions(const OpCall& call, const Tensor& x) {
  int64_t count = 0;
  for (int64_t at = 0; at < x.size(); ++at) count += x.Number(at) != 0 ? 1 : 0;
  HEARTH_ASSIGN(Tensor positions, call.New(ElementType::kInt64, {count}));
  int64_t* out = positions.data<int64_t>();
  for (int64_t at = 0; at < x.size() && out != nullptr; ++at) {
    if (x.Number(at) != 0) *out++ = at;
  }
  return positions;
}

Status NonZero(OpCall& call) {
  const Shape shape = call.in(0).rank() == 0 ? Shape{1} : call.in(0).shape();
  HEARTH_ASSIGN(const Tensor positions, TruePositions(call, call.in(0)));
  const int64_t count = positions.size();
  HEARTH_ASSIGN(const Tensor y, call.New(ElementType::kInt64, {std::ssize(shape), count}));
  const Strides strides = StridesOf(shape);
  for (int64_t at = 0; at < y.size() && !call.dry(); ++at) {
    y.data<int64_t>()[at] = positions.Int(at % count) / strides[at / count] % shape[at / count];
  }
  return call.Give(y);
}

Status Compress(OpCall& call) {
  const Tensor x = call.node().Has("axis") ? call.in(0) : call.in(0).WithShape({call.in(0).size()});
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("axis", 0), x.rank()));
  HEARTH_ASSIGN(const Tensor positions, TruePositions(call, call.in(1)));
  return call.Give(Gather(call, x, positions, axis));
}

Status ReverseSequence(OpCall& call) {
  const Tensor& x = call.in(0);
  const bool time_first = call.node().Int("time_axis", 0) == 0;
  HEARTH_REQUIRE(time_first == (call.node().Int("batch_axis", 1) == 1),
                 "its time_axis is its batch_axis");
  HEARTH_REQUIRE(x.rank() >= 2 && call.in(1).size() == x.dim(time_first ? 1 : 0),
                 "its {} lengths do not fit {}", call.in(1).size(), Describe(x.shape()));
  HEARTH_ASSIGN(const Tensor y, call.New(x.type(), x.shape()));
  const int64_t steps = x.dim(time_first ? 0 : 1), inner = x.dim(1), slice = Extent(x.shape(), 2);
  for (int64_t row = 0; row < call.in(1).size() && !call.dry(); ++row) {
    const int64_t length = call.in(1).Int(row);
    HEARTH_REQUIRE(length >= 0 && length <= steps, "a length is {}, of {} steps", length, steps);
  }
  CopySlices(call, x, slice, y, [&](int64_t at) {
    const int64_t time = time_first ? at / inner : at % inner;
    const int64_t length = call.in(1).Int(time_first ? at % inner : at / inner);
    const int64_t later = time < length ? length - 1 - 2 * time : 0;
    return (at + later * (time_first ? inner : 1)) * slice;
  });
  return call.Give(y);
}

constexpr OpSpec kGatherOps[] = {
    {"Compress", 9, "A B$", 1, "axis", Compress},
    {"Gather", 1, "A I", 1, "axis", GatherInput},
    {"GatherElements", 11, "A I", 1, "axis", GatherPlaces<ElementPlaces>},
    {"GatherND", 11, "A I", 1, "batch_dims", GatherPlaces<SlicePlaces>},
    {"NonZero", 9, "A$", 1, "", NonZero},
    {"ReverseSequence", 10, "A I", 1, "batch_axis=0|1 time_axis=0|1", ReverseSequence},
};

}  // namespace

std::span<const OpSpec> GatherOps() { return kGatherOps; }

Result<Tensor> Gather(const OpCall& call, const Tensor& x, const Tensor& indices, int axis) {
  HEARTH_TRY(CheckAxis(axis, x.rank()));
  const int64_t size = x.dim(axis);
  const int64_t count = indices.size();
  HEARTH_ASSIGN(const Tensor wide, Convert(call, indices, ElementType::kInt64));
  const int64_t* chosen = wide.data<int64_t>();
  for (int64_t at = 0; at < count && chosen != nullptr; ++at)
    HEARTH_TRY(CheckIndex(chosen[at], size));
  HEARTH_ASSIGN(Tensor y,
                call.New(x.type(), Join(Join(Dimensions(x.shape(), 0, axis), indices.shape()),
                                        Dimensions(x.shape(), axis + 1))));
  const int64_t slice = Extent(x.shape(), axis + 1);
  CopySlices(call, x, slice, y, [=](int64_t at) {
    const int64_t index = chosen[at % count];
    return (at / count * size + (index < 0 ? index + size : index)) * slice;
  });
  return y;
}

}  // namespace hearth
