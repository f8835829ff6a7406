// Operators that order or accumulate the elements along one axis.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

// The input in a wide type, with `axis` and the last swapped.
Result<Tensor> WideRows(const OpCall& call, int axis) {
  HEARTH_ASSIGN(const Tensor wide, Convert(call, call.in(0), WideType(call.in(0).type())));
  return SwapAxes(call, wide, axis, -1);
}

Result<Tensor> FromWideRows(const OpCall& call, const Tensor& rows, int axis) {
  HEARTH_ASSIGN(const Tensor wide, SwapAxes(call, rows, axis, -1));
  return Convert(call, wide, call.in(0).type());
}

Shape WithLast(Shape shape, int64_t size) {
  shape.back() = size;
  return shape;
}

// NaN counts as the greatest.
template <class T>
bool Below(T a, T b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

template <bool kGreatest>
Status ArgExtreme(OpCall& call) {
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("axis", 0), call.in(0).rank()));
  HEARTH_ASSIGN(const Tensor rows, WideRows(call, axis));
  const int64_t length = rows.dim(-1);
  HEARTH_REQUIRE(length > 0, "axis {} is empty", axis);
  const bool last_wins = call.node().Int("select_last_index", 0) != 0;
  HEARTH_ASSIGN(const Tensor found, call.New(ElementType::kInt64, WithLast(rows.shape(), 1)));
  VisitWide(rows.type(), [&]<class T>(T) {
    for (int64_t at = 0; at < found.size() && !call.dry(); ++at) {
      const T* row = rows.data<T>() + at * length;
      // As in NumPy, NaN is both the least and the greatest.
      const auto beats = [](T a, T b) {
        return kGreatest ? Below(b, a) : !(a >= b) && !std::isnan(b);
      };
      int64_t best = 0;
      for (int64_t i = 1; i < length; ++i) {
        if (last_wins ? !beats(row[best], row[i]) : beats(row[i], row[best])) best = i;
      }
      found.data<int64_t>()[at] = best;
    }
  });
  HEARTH_ASSIGN(const Tensor y, SwapAxes(call, found, axis, -1));
  Shape shape = y.shape();
  if (call.node().Int("keepdims", 1) == 0) shape.erase(shape.begin() + axis);
  return call.Give(y.WithShape(std::move(shape)));
}

Status TopK(OpCall& call) {
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("axis", -1), call.in(0).rank()));
  HEARTH_ASSIGN(const Tensor rows, WideRows(call, axis));
  const int64_t length = rows.dim(-1);
  const std::vector<int64_t> given = call.IntsOf("k", 1);
  HEARTH_REQUIRE(given.size() == 1 && given[0] >= 0 && given[0] <= length,
                 "k is {}, and the axis has {} elements", Describe(given), length);
  const int64_t count = given[0];
  const bool largest = call.node().Int("largest", 1) != 0;
  HEARTH_ASSIGN(const Tensor values, call.New(rows.type(), WithLast(rows.shape(), count)));
  HEARTH_ASSIGN(const Tensor indices, call.New(ElementType::kInt64, values.shape()));
  HEARTH_ASSIGN(const Tensor ranks, call.New(ElementType::kInt64, {length}));
  VisitWide(rows.type(), [&]<class T>(T) {
    int64_t* order = ranks.data<int64_t>();
    for (int64_t out = 0; out < values.size() && !call.dry(); out += count) {
      call.YieldIfDue();
      const T* row = rows.data<T>() + out / count * length;
      std::iota(order, order + length, 0);
      std::partial_sort(order, order + count, order + length, [&](int64_t a, int64_t b) {
        return Below(row[a], row[b]) ? !largest : Below(row[b], row[a]) ? largest : a < b;
      });
      std::copy_n(order, count, indices.data<int64_t>() + out);
      std::transform(order, order + count, values.data<T>() + out,
                     [&](int64_t i) { return row[i]; });
    }
  });
  HEARTH_TRY(call.Give(SwapAxes(call, indices, axis, -1), 1));
  return call.Give(FromWideRows(call, values, axis));
}

Status CumSum(OpCall& call) {
  HEARTH_TRY(Reshape(call.in(1), {}));
  HEARTH_ASSIGN(const int axis, CheckAxis(call.in(1).Int(), call.in(0).rank()));
  HEARTH_ASSIGN(const Tensor rows, WideRows(call, axis));
  HEARTH_ASSIGN(const Tensor sums, call.New(rows.type(), rows.shape()));
  const int64_t length = rows.dim(-1);
  const bool exclusive = call.node().Int("exclusive", 0) != 0;
  const bool reverse = call.node().Int("reverse", 0) != 0;
  VisitWide(rows.type(), [&]<class T>(T) {
    for (int64_t start = 0; start < sums.size() && !call.dry(); start += length) {
      std::conditional_t<std::is_integral_v<T>, uint64_t, T> sum = 0;
      for (int64_t i = 0; i < length; ++i) {
        const int64_t at = start + (reverse ? length - 1 - i : i);
        const auto before = std::exchange(sum, sum + rows.data<T>()[at]);
        sums.data<T>()[at] = static_cast<T>(exclusive ? before : sum);
      }
    }
  });
  return call.Give(FromWideRows(call, sums, axis));
}

constexpr OpSpec kScanOps[] = {
    {"ArgMax", 1, "N", 1, "axis keepdims select_last_index", ArgExtreme<true>},
    {"ArgMin", 1, "N", 1, "axis keepdims select_last_index", ArgExtreme<false>},
    {"CumSum", 11, "N I$", 1, "exclusive reverse", CumSum},
    {"TopK", 1, "N I?$", 2, "axis k largest sorted", TopK},
};

}  // namespace

std::span<const OpSpec> ScanOps() { return kScanOps; }

}  // namespace hearth
