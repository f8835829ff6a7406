// Operators that give a copy of a tensor with some elements replaced.
#include <algorithm>

#include "engine/generic/ops/indices.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

template <class T>
void Update(std::string_view reduction, const T* updates, int64_t count, T* out) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto combine = [&](auto function) {
    std::transform(out, out + count, updates, out, function);
  };
  if (reduction == "none") return combine([](T, T update) { return update; });
  if (reduction == "add") return combine([](Wrapping a, Wrapping b) { return a + b; });
  if (reduction == "mul") return combine([](Wrapping a, Wrapping b) { return a * b; });
  if (reduction == "min") return combine([](T a, T b) { return std::min(a, b); });
  combine([](T a, T b) { return std::max(a, b); });
}

// Makes each element of `y` the mean of itself and its updates. Integers round down.
template <class T>
Status Average(const OpCall& call, const Tensor& updates, const Places& places, const Tensor& y) {
  __extension__ using Sum = std::conditional_t<std::is_integral_v<T>, __int128, double>;
  struct Total {
    Sum sum, count;
  };
  HEARTH_ASSIGN(const Tensor scratch, call.New(ElementType::kUint8, {y.size(), sizeof(Total)}));
  const std::span totals(scratch.data<Total>(), y.size());
  std::transform(y.data<T>(), y.data<T>() + y.size(), totals.begin(), [](T own) {
    return Total{own, 1};
  });
  for (int64_t at = 0; at < updates.size(); ++at) {
    Total& total = totals[places.offsets.Int(at / places.slice) + at % places.slice];
    total = {total.sum + updates.data<T>()[at], total.count + 1};
  }
  std::ranges::transform(totals, y.data<T>(), [](const Total& total) {
    const Sum mean = total.sum / total.count;
    return static_cast<T>(std::is_integral_v<T> && mean * total.count > total.sum ? mean - 1
                                                                                  : mean);
  });
  return {};
}

Status Scatter(OpCall& call, const Tensor& updates, const Places& places) {
  const Tensor& x = call.in(0);
  HEARTH_REQUIRE(updates.shape() == places.shape, "the updates are {}, but the indices need {}",
                 Describe(updates.shape()), Describe(places.shape));
  const std::string_view reduction = call.node().Text("reduction", "none");
  HEARTH_ASSIGN(const Tensor wide, Convert(call, x, WideType(x.type())));
  HEARTH_ASSIGN(const Tensor y, Materialize(call, x.shape(), {wide, StridesOf(x.shape())}));
  HEARTH_ASSIGN(const Tensor values, Convert(call, updates, y.type()));
  HEARTH_TRY(VisitWide(y.type(), [&]<class T>(T) -> Status {
    if (y.data() == nullptr) return {};
    if (reduction == "mean") return Average<T>(call, values, places, y);
    for (int64_t at = 0; at < places.offsets.size(); ++at) {
      Update(reduction, values.data<T>() + at * places.slice, places.slice,
             y.data<T>() + places.offsets.data<int64_t>()[at]);
    }
    return {};
  }));
  return call.Give(Convert(call, y, x.type()));
}

template <Result<Places> (*kFind)(const OpCall&, const Tensor&, const Tensor&)>
Status ScatterPlaces(OpCall& call) {
  HEARTH_ASSIGN(const Places places, kFind(call, call.in(0), call.in(1)));
  return Scatter(call, call.in(2), places);
}

// Writes new rows into a cache of fixed size, each batch entry from its own position.
Status TensorScatter(OpCall& call) {
  const Tensor& cache = call.in(0);
  const Tensor& update = call.in(1);
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("axis", -2), cache.rank()));
  HEARTH_REQUIRE(axis > 0 && update.rank() == cache.rank() && update.dim(axis) <= cache.dim(axis) &&
                     (!call.has(2) || call.in(2).size() == cache.dim(0)),
                 "the update {} does not fit the cache {}", Describe(update.shape()),
                 Describe(cache.shape()));
  const int64_t slots = cache.dim(axis);
  const int64_t rows = update.dim(axis);
  const bool circular = call.node().Text("mode", "linear") == "circular";
  Places places{cache.shape(), {}, Extent(cache.shape(), axis + 1)};
  places.shape[axis] = rows;
  HEARTH_ASSIGN(places.offsets,
                call.New(ElementType::kInt64, Dimensions(places.shape, 0, axis + 1)));
  for (int64_t at = 0; at < places.offsets.size() && !call.dry(); ++at) {
    const int64_t first = call.has(2) ? call.in(2).Int(at / Extent(places.shape, 1, axis + 1)) : 0;
    HEARTH_REQUIRE(first >= 0 && (circular || first <= slots - rows),
                   "{} rows from {} do not fit a cache of {}", rows, first, slots);
    places.offsets.data<int64_t>()[at] =
        (at / rows * slots + (first % slots + at % rows) % slots) * places.slice;
  }
  return Scatter(call, update, places);
}

constexpr OpSpec kScatterOps[] = {
    {"Scatter", 9, "T I T", 1, "axis", ScatterPlaces<ElementPlaces>},
    {"ScatterElements", 11, "T I T", 1, "axis reduction=none|add|mul|min|max|mean",
     ScatterPlaces<ElementPlaces>},
    {"ScatterND", 11, "T I T", 1, "reduction=none|add|mul|min|max|mean",
     ScatterPlaces<SlicePlaces>},
    {"TensorScatter", 24, "T T I?", 1, "axis mode=linear|circular", TensorScatter},
};

}  // namespace

std::span<const OpSpec> ScatterOps() { return kScatterOps; }

}  // namespace hearth
