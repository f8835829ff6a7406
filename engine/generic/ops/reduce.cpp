// Operators that fold some axes into one element.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

enum class Reduction {
  kSum,
  kMean,
  kProduct,
  kMin,
  kMax,
  kL1,
  kL2,
  kSumSquare,
  kLogSum,
  kLogSumExp
};

// Floats are added as doubles, and integers wrap around.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

template <class T, class Term>
Total<T> SumOf(std::span<const T> row, Term term) {
  // Four sums, so that one addition need not wait for the last.
  std::array<Total<T>, 4> sums{};
  size_t at = 0;
  for (; at + sums.size() <= row.size(); at += sums.size()) {
    for (size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += term(row[at + lane]);
  }
  for (; at < row.size(); ++at) sums[0] += term(row[at]);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// NaN wins, and an empty row gives the type's far end.
template <class T>
T ExtremeOf(std::span<const T> row, bool greatest) {
  using Limits = std::numeric_limits<T>;
  constexpr T kTop = Limits::has_infinity ? Limits::infinity() : Limits::max();
  constexpr T kBottom = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  T extreme = greatest ? kBottom : kTop;
  for (const T x : row) {
    if (std::isnan(x)) return x;
    extreme = greatest ? std::max(extreme, x) : std::min(extreme, x);
  }
  return extreme;
}

template <class T>
T ReduceRow(Reduction reduction, std::span<const T> row) {
  using Sum = Total<T>;
  const auto plain = [](Sum x) { return x; };
  const auto square = [](Sum x) { return x * x; };
  const auto real = [](Sum sum) {
    return std::is_integral_v<T> ? static_cast<double>(static_cast<T>(sum)) : sum;
  };
  switch (reduction) {
    case Reduction::kSum: return static_cast<T>(SumOf(row, plain));
    case Reduction::kMean:
      return ConvertElement<T>(real(SumOf(row, plain)) / static_cast<double>(row.size()));
    case Reduction::kProduct:
      return static_cast<T>(
          std::accumulate(row.begin(), row.end(), Sum{1}, std::multiplies<Sum>()));
    case Reduction::kMin: return ExtremeOf(row, false);
    case Reduction::kMax: return ExtremeOf(row, true);
    case Reduction::kL1:
      return static_cast<T>(
          SumOf(row, [](T x) -> Sum { return x > 0 ? x : 0 - static_cast<Sum>(x); }));
    case Reduction::kL2: return ConvertElement<T>(std::sqrt(real(SumOf(row, square))));
    case Reduction::kSumSquare: return static_cast<T>(SumOf(row, square));
    case Reduction::kLogSum: return ConvertElement<T>(std::log(real(SumOf(row, plain))));
    case Reduction::kLogSumExp: break;
  }
  const auto top = static_cast<double>(ExtremeOf(row, true));
  double sum = 0;
  for (const T x : row) sum += std::exp(static_cast<double>(x) - top);
  return ConvertElement<T>(std::isinf(top) ? top : top + std::log(sum));
}

Result<Tensor> Reduce(const OpCall& call, const Tensor& x, const std::vector<int>& axes,
                      Reduction reduction) {
  Shape shape = x.shape();
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(),
                        [&](int axis) { return std::count(axes.begin(), axes.end(), axis) == 0; });
  int64_t length = 1;
  for (const int axis : axes) length *= std::exchange(shape[axis], 1);
  HEARTH_ASSIGN(const Tensor wide, Convert(call, x, WideType(x.type())));
  HEARTH_ASSIGN(const Tensor rows, Transpose(call, wide, order));
  HEARTH_ASSIGN(const Tensor y, call.New(wide.type(), shape));
  if (y.data() == nullptr) return Convert(call, y, x.type());
  if (length == 0 && wide.type() != HeldAs(x.type()) &&
      (reduction == Reduction::kMin || reduction == Reduction::kMax)) {
    // The wide type's far end would wrap around.
    return Filled(call, x.type(), shape, VisitHeld(x.type(), [&]<class T>(T) -> double {
                    return ExtremeOf<T>({}, reduction == Reduction::kMax);
                  }));
  }
  VisitWide(x.type(), [&]<class T>(T) {
    call.ForRanges(y.size(), length, [&](int64_t first, int64_t end) {
      for (int64_t at = first; at < end; ++at) {
        y.data<T>()[at] =
            ReduceRow<T>(reduction, {rows.data<T>() + at * length, static_cast<size_t>(length)});
      }
    });
  });
  return Convert(call, y, x.type());
}

template <Reduction kReduction>
Status ReduceInput(OpCall& call) {
  const Tensor& x = call.in(0);
  HEARTH_ASSIGN(auto axes, CheckAxes(call.IntsOf("axes", 1), x.rank()));
  if (axes.empty() && call.node().Int("noop_with_empty_axes", 0) == 0) {
    axes.resize(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
  }
  HEARTH_ASSIGN(const Tensor y, Reduce(call, x, axes, kReduction));
  if (call.node().Int("keepdims", 1) != 0) return call.Give(y);
  Shape kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::count(axes.begin(), axes.end(), axis) == 0) kept.push_back(x.dim(axis));
  }
  return call.Give(y.WithShape(std::move(kept)));
}

template <Reduction kReduction>
Status GlobalPool(OpCall& call) {
  std::vector<int> axes(std::max(call.in(0).rank() - 2, 0));
  std::iota(axes.begin(), axes.end(), 2);
  return call.Give(Reduce(call, call.in(0), axes, kReduction));
}

constexpr std::string_view kAttributes = "axes keepdims noop_with_empty_axes";

constexpr OpSpec kReduceOps[] = {
    {"GlobalAveragePool", 1, "F", 1, "", GlobalPool<Reduction::kMean>},
    {"GlobalMaxPool", 1, "F", 1, "", GlobalPool<Reduction::kMax>},
    {"ReduceL1", 1, "N I?$", 1, kAttributes, ReduceInput<Reduction::kL1>},
    {"ReduceL2", 1, "N I?$", 1, kAttributes, ReduceInput<Reduction::kL2>},
    {"ReduceLogSum", 1, "N I?$", 1, kAttributes, ReduceInput<Reduction::kLogSum>},
    {"ReduceLogSumExp", 1, "N I?$", 1, kAttributes, ReduceInput<Reduction::kLogSumExp>},
    {"ReduceMax", 1, "A I?$", 1, kAttributes, ReduceInput<Reduction::kMax>},
    {"ReduceMean", 1, "N I?$", 1, kAttributes, ReduceInput<Reduction::kMean>},
    {"ReduceMin", 1, "A I?$", 1, kAttributes, ReduceInput<Reduction::kMin>},
    {"ReduceProd", 1, "N I?$", 1, kAttributes, ReduceInput<Reduction::kProduct>},
    {"ReduceSum", 1, "N I?$", 1, kAttributes, ReduceInput<Reduction::kSum>},
    {"ReduceSumSquare", 1, "N I?$", 1, kAttributes, ReduceInput<Reduction::kSumSquare>},
};

}  // namespace

std::span<const OpSpec> ReduceOps() { return kReduceOps; }

Result<Tensor> SumOver(const OpCall& call, const Tensor& x, const std::vector<int>& axes) {
  return Reduce(call, x, axes, Reduction::kSum);
}

Result<Tensor> MeanOver(const OpCall& call, const Tensor& x, const std::vector<int>& axes) {
  return Reduce(call, x, axes, Reduction::kMean);
}

}  // namespace hearth
