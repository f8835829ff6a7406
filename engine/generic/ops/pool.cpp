// Pooling over a convolution window.
#include <algorithm>
#include <limits>
#include <numeric>

#include "engine/generic/ops/conv_window.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

constexpr double kLowest = -std::numeric_limits<double>::infinity();

Result<ConvWindow> WindowOf(const OpCall& call) {
  const auto kernel = call.node().Ints("kernel_shape");
  return ConvWindow::Over(call.node(), call.in(0), {kernel.begin(), kernel.end()});
}

// Folds each convolution window of floats with `combine`, from `start`, which also pads them.
template <class Combine>
Result<Tensor> Pool(const OpCall& call, const Tensor& x, const Shape& origin,
                    const ConvWindow& window, double start, Combine combine) {
  HEARTH_ASSIGN(const Tensor padded, Surround(call, x, origin, window.padded, start));
  HEARTH_ASSIGN(Tensor y, call.New(x.type(), Join(Dimensions(x.shape(), 0, 2), window.positions)));
  if (y.data() == nullptr) return y;
  const auto taps = Offsets(window.kernel, window.TapStrides());
  const int64_t plane = Extent(window.padded, 0), pixels = Extent(window.positions, 0);
  VisitFloat(x.type(), [&]<class T>(T) {
    const auto fold = [&](int64_t channel, int64_t position, int64_t source, int64_t count) {
      T* __restrict out = y.data<T>() + channel * pixels + position;
      std::fill_n(out, count, static_cast<T>(start));
      for (const int64_t tap : taps) {
        const T* in = padded.data<T>() + channel * plane + source + tap;
        ForEachStep(count, window.strides.back(),
                    [=](int64_t to, int64_t from) { out[to] = combine(out[to], in[from]); });
      }
    };
    window.ForEachRun(call, y.size() / pixels, std::ssize(taps), fold);
  });
  return y;
}

Status AveragePool(OpCall& call) {
  const Tensor& x = call.in(0);
  HEARTH_ASSIGN(const ConvWindow window, WindowOf(call));
  HEARTH_ASSIGN(const Tensor sums, Pool(call, x, window.before, window, 0, std::plus()));
  Shape counted = Join({1, 1}, Dimensions(x.shape(), 2)), origin = window.before;
  for (int axis = 0; axis < window.axes() && call.node().Int("count_include_pad", 0) != 0; ++axis) {
    counted[axis + 2] += std::exchange(origin[axis], 0) + window.after[axis];
    // PyTorch leaves out what ceil_mode reaches past the pads. It has no dilated average, and for
    // that ONNX's tests count it.
    if (window.dilations[axis] > 1) counted[axis + 2] = window.padded[axis];
  }
  HEARTH_ASSIGN(const Tensor ones, Filled(call, x.type(), counted, 1));
  HEARTH_ASSIGN(const Tensor counts, Pool(call, ones, origin, window, 0, std::plus()));
  return call.Give(Divide(call, sums, counts));
}

// Where in `x` the first of each convolution window's greatest elements is.
Result<Tensor> FindMaxima(const OpCall& call, const Tensor& x, const ConvWindow& window,
                          const Tensor& maxima) {
  HEARTH_ASSIGN(Tensor places, Iota(call, x.size()));
  HEARTH_ASSIGN(Tensor found, Filled(call, ElementType::kInt64, maxima.shape(), -1));
  if (found.data() == nullptr) return found;
  HEARTH_ASSIGN(places,
                Surround(call, places.WithShape(x.shape()), window.before, window.padded, -1));
  const Shape size = Dimensions(x.shape(), 2);
  Strides reported = StridesOf(size);
  if (call.node().Int("storage_order", 0) != 0) {
    std::exclusive_scan(size.begin(), size.end(), reported.begin(), int64_t{1}, std::multiplies());
  }
  const auto taps = Offsets(window.kernel, window.TapStrides());
  const Strides steps = Join({Extent(window.padded, 0)}, window.PositionStrides());
  const Shape windows = Join({Extent(x.shape(), 0, 2)}, window.positions);
  call.ForRanges(found.size(), 8 * std::ssize(taps), [&](int64_t at, int64_t end) {
    for (; at < end; ++at) {
      const int64_t* start = places.data<int64_t>() + OffsetOf(at, windows, steps);
      for (const int64_t tap : taps) {
        const int64_t place = start[tap], within = place % Extent(size, 0);
        if (place < 0 || x.Number(place) != maxima.Number(at)) continue;
        found.data<int64_t>()[at] = place - within + OffsetOf(within, size, reported);
        break;
      }
    }
  });
  return found;
}

Status MaxPool(OpCall& call) {
  const ElementType type = call.in(0).type();
  HEARTH_ASSIGN(const ConvWindow window, WindowOf(call));
  HEARTH_ASSIGN(const Tensor x,
                Convert(call, call.in(0), IsFloat(type) ? type : ElementType::kFloat64));
  HEARTH_ASSIGN(const Tensor y, Pool(call, x, window.before, window, kLowest,
                                     [](auto a, auto b) { return a > b ? a : b; }));
  if (call.wants(1)) HEARTH_TRY(call.Give(FindMaxima(call, x, window, y), 1));
  return call.Give(Convert(call, y, type));
}

constexpr OpSpec kPoolOps[] = {
    {"AveragePool", 1, "F", 1, HEARTH_WINDOW_ATTRIBUTES " ceil_mode count_include_pad",
     AveragePool},
    {"MaxPool", 1, "N", 2, HEARTH_WINDOW_ATTRIBUTES " ceil_mode storage_order", MaxPool},
};

}  // namespace

std::span<const OpSpec> PoolOps() { return kPoolOps; }

}  // namespace hearth
