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

// Running totals along an axis. Integers are combined unsigned, so that they wrap around.
template <class Combine>
Status Accumulate(OpCall& call, int64_t given_axis, double identity, Combine combine) {
  HEARTH_ASSIGN(const int axis, CheckAxis(given_axis, call.in(0).rank()));
  HEARTH_ASSIGN(const Tensor rows, WideRows(call, axis));
  HEARTH_ASSIGN(const Tensor totals, call.New(rows.type(), rows.shape()));
  const int64_t length = rows.dim(-1);
  const bool exclusive = call.node().Int("exclusive", 0) != 0;
  const bool reverse = call.node().Int("reverse", 0) != 0;
  VisitWide(rows.type(), [&]<class T>(T) {
    using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    for (int64_t start = 0; start < totals.size() && !call.dry(); start += length) {
      auto total = ConvertElement<Total>(identity);
      for (int64_t i = 0; i < length; ++i) {
        const int64_t at = start + (reverse ? length - 1 - i : i);
        const Total before = total;
        total = static_cast<Total>(combine(total, static_cast<Total>(rows.data<T>()[at])));
        totals.data<T>()[at] = static_cast<T>(exclusive ? before : total);
      }
    }
  });
  return call.Give(FromWideRows(call, totals, axis));
}

template <class Combine, int kIdentity>
Status Cumulative(OpCall& call) {
  HEARTH_TRY(Reshape(call.in(1), {}));
  return Accumulate(call, call.in(1).Int(), kIdentity, Combine());
}

Status LogCumSumExp(OpCall& call) {
  return Accumulate(call, call.node().Int("axis", 0), -INFINITY, [](auto total, auto next) {
    const auto a = static_cast<double>(total), b = static_cast<double>(next);
    // Equal infinities have no difference.
    return std::max(a, b) + std::log1p(std::exp(a == b ? 0 : -std::abs(a - b)));
  });
}

// The indices of the slices along `axis`, in lexicographic order. Equal slices stay in their order.
// `starts` gets the place in that order where each distinct slice first stands.
Status SortSlices(const OpCall& call, const Tensor& x, int axis, std::span<int64_t> order,
                  std::span<int64_t>& starts) {
  std::vector<int> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin(), axes.begin() + axis, axes.begin() + axis + 1);
  HEARTH_ASSIGN(const Tensor wide, Convert(call, x, WideType(x.type())));
  HEARTH_ASSIGN(const Tensor slices, Transpose(call, wide, axes));
  const int64_t width = Extent(slices.shape(), 1);
  VisitWide(slices.type(), [&]<class T>(T) {
    uint32_t comparisons = 0;
    const auto before = [&](int64_t a, int64_t b) {
      if (++comparisons % 4096 == 0) call.YieldIfDue();
      const T *first = slices.data<T>() + a * width, *second = slices.data<T>() + b * width;
      return std::lexicographical_compare(first, first + width, second, second + width, Below<T>);
    };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order,
                      [&](int64_t a, int64_t b) { return a < b ? !before(b, a) : before(a, b); });
    size_t distinct = 0;
    for (int64_t at = 0; at < std::ssize(order); ++at) {
      if (at == 0 || before(order[at - 1], order[at])) starts[distinct++] = at;
    }
    starts = starts.first(distinct);
  });
  return {};
}

Status Unique(OpCall& call) {
  const Tensor x = call.node().Has("axis") ? call.in(0) : call.in(0).WithShape({call.in(0).size()});
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("axis", 0), x.rank()));
  if (call.dry()) return call.GiveUp();
  const int64_t count = x.dim(axis);
  HEARTH_ASSIGN(const Tensor scratch, call.New(ElementType::kInt64, {3, count}));
  const auto part = [&](int index) {
    return std::span(scratch.data<int64_t>() + index * count, count);
  };
  const std::span<int64_t> order = part(0);
  std::span<int64_t> starts = part(1);
  HEARTH_TRY(SortSlices(call, x, axis, order, starts));

  const std::span<int64_t> groups = part(2).first(starts.size());
  std::iota(groups.begin(), groups.end(), 0);
  if (call.node().Int("sorted", 1) == 0) {
    std::ranges::sort(groups, {}, [&](int64_t group) { return order[starts[group]]; });
  }
  HEARTH_ASSIGN(const Tensor firsts, call.New(ElementType::kInt64, {std::ssize(groups)}));
  HEARTH_ASSIGN(const Tensor counts, call.New(ElementType::kInt64, firsts.shape()));
  HEARTH_ASSIGN(const Tensor inverse, call.New(ElementType::kInt64, {count}));
  for (int64_t at = 0; at < firsts.size(); ++at) {
    const int64_t group = groups[at], end = group + 1 < firsts.size() ? starts[group + 1] : count;
    firsts.data<int64_t>()[at] = order[starts[group]];
    counts.data<int64_t>()[at] = end - starts[group];
    for (int64_t i = starts[group]; i < end; ++i) inverse.data<int64_t>()[order[i]] = at;
  }
  HEARTH_TRY(call.Give(firsts, 1));
  HEARTH_TRY(call.Give(inverse, 2));
  HEARTH_TRY(call.Give(counts, 3));
  return call.Give(Gather(call, x, firsts, axis));
}

constexpr OpSpec kScanOps[] = {
    {"ArgMax", 1, "N", 1, "axis keepdims select_last_index", ArgExtreme<true>},
    {"ArgMin", 1, "N", 1, "axis keepdims select_last_index", ArgExtreme<false>},
    {"CumProd", 26, "N I$", 1, "exclusive reverse", Cumulative<std::multiplies<>, 1>},
    {"CumSum", 11, "N I$", 1, "exclusive reverse", Cumulative<std::plus<>, 0>},
    {"LogCumSumExp", 29, "F", 1, "axis", LogCumSumExp},
    {"TopK", 1, "N I?$", 2, "axis k largest sorted", TopK},
    {"Unique", 11, "A$", 4, "axis sorted", Unique},
};

}  // namespace

std::span<const OpSpec> ScanOps() { return kScanOps; }

}  // namespace hearth
