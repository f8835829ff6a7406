// Softmax and its relatives.
#include <algorithm>
#include <cmath>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

// Calls `function(row, length, out)` for each row along the last axis.
template <class Function>
Result<Tensor> MapRows(const OpCall& call, const Tensor& x, Function function) {
  HEARTH_ASSIGN(Tensor y, call.New(x.type(), x.shape()));
  if (y.data() == nullptr) return y;
  const int64_t length = x.dim(-1);
  VisitFloat(x.type(), [&]<class T>(T) {
    call.ForRanges(x.size() / length, 4 * length, [&](int64_t first, int64_t end) {
      for (int64_t at = first * length; at < end * length; at += length) {
        function(x.data<const T>() + at, length, y.data<T>() + at);
      }
    });
  });
  return y;
}

template <class T>
void LogSoftmaxRow(const T* row, int64_t length, T* out) {
  const T top = *std::max_element(row, row + length);
  double sum = 0;
  for (int64_t i = 0; i < length; ++i) sum += std::exp(row[i] - top);
  const auto log_sum = static_cast<T>(std::log(sum));
  std::transform(row, row + length, out, [&](T x) { return x - top - log_sum; });
}

Result<Tensor> LogSoftmaxOfRows(const OpCall& call, const Tensor& x) {
  return MapRows(call, x,
                 [](auto* row, int64_t length, auto* out) { LogSoftmaxRow(row, length, out); });
}

Result<Tensor> HardmaxOfRows(const OpCall& call, const Tensor& x) {
  return MapRows(call, x, [](auto* row, int64_t length, auto* out) {
    std::fill_n(out, length, 0);
    out[std::max_element(row, row + length) - row] = 1;
  });
}

template <Result<Tensor> (*kOfRows)(const OpCall&, const Tensor&)>
Status AlongItsAxis(OpCall& call) {
  const Tensor& x = call.in(0);
  // Until opset 13, all axes from the given one on count as one.
  const bool flattens = call.node().opset < 13;
  HEARTH_ASSIGN(const int axis, CheckAxis(call.node().Int("axis", flattens ? 1 : -1), x.rank()));
  HEARTH_ASSIGN(const Tensor rows,
                flattens ? x.WithShape({Extent(x.shape(), 0, axis), Extent(x.shape(), axis)})
                         : SwapAxes(call, x, axis, -1));
  HEARTH_ASSIGN(const Tensor y, kOfRows(call, rows));
  return call.Give(flattens ? y.WithShape(x.shape()) : SwapAxes(call, y, axis, -1));
}

constexpr OpSpec kSoftmaxOps[] = {
    {"Hardmax", 1, "F", 1, "axis", AlongItsAxis<HardmaxOfRows>},
    {"LogSoftmax", 1, "F", 1, "axis", AlongItsAxis<LogSoftmaxOfRows>},
    {"Softmax", 1, "F", 1, "axis", AlongItsAxis<SoftmaxOfRows>},
};

}  // namespace

std::span<const OpSpec> SoftmaxOps() { return kSoftmaxOps; }

Result<Tensor> SoftmaxOfRows(const OpCall& call, const Tensor& x) {
  return MapRows(call, x, [&]<class T>(const T* row, int64_t length, T* out) {
    if constexpr (std::is_same_v<T, float>) {
      if (length <= INT32_MAX / 2)
        return call.kernels().softmax(row, static_cast<int>(length), out);
    }
    LogSoftmaxRow(row, length, out);
    std::transform(out, out + length, out, [](T value) { return std::exp(value); });
  });
}

}  // namespace hearth
