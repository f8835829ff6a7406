// Convolutions whose weights are not packed: grouped, transposed, integer or computed ones.
#include <algorithm>

#include "engine/generic/ops/conv_window.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

using Multiplier = FunctionRef<Result<Tensor>(const Tensor&, const Tensor&)>;

Result<int64_t> CheckGroups(const OpCall& call, const Tensor& x, const Tensor& w, bool transposed) {
  const int64_t groups = call.node().Int("group", 1);
  HEARTH_REQUIRE(x.rank() > 2 && w.rank() == x.rank() && w.size() > 0 && groups > 0 &&
                     w.dim(0) % groups == 0 &&
                     x.dim(1) == (transposed ? w.dim(0) : w.dim(1) * groups),
                 "the weights {} in {} groups do not fit {}", Describe(w.shape()), groups,
                 Describe(x.shape()));
  return groups;
}

Status GiveWithBias(OpCall& call, const Tensor& y) {
  HEARTH_ASSIGN(const Tensor bias, AlongAxis(call.in(2), y, 1));
  return call.Give(AddBias(call, y, bias));
}

// For few outputs a group, as in a depthwise convolution, where a product would be all packing.
Result<Tensor> ConvolveDirectly(const OpCall& call, const Tensor& padded, const Tensor& w,
                                const ConvWindow& window, const Shape& shape) {
  HEARTH_ASSIGN(Tensor y, Filled(call, padded.type(), shape, 0));
  if (y.data() == nullptr) return y;
  const int64_t plane = Extent(window.padded, 0), pixels = Extent(shape, 2);
  const int64_t group_outputs = w.dim(0) / (padded.dim(1) / w.dim(1));
  const auto taps = Offsets(Dimensions(w.shape(), 1), Join({plane}, window.TapStrides()));
  const auto add = [&](int64_t output, int64_t position, int64_t source, int64_t count) {
    const float* group = padded.data<float>() + output / group_outputs * w.dim(1) * plane + source;
    const float* weights = w.data<float>() + output % w.dim(0) * taps.size();
    float* __restrict out = y.data<float>() + output * pixels + position;
    for (size_t tap = 0; tap < taps.size(); ++tap) {
      ForEachStep(count, window.strides.back(),
                  [out, in = group + taps[tap], weight = weights[tap]](int64_t to, int64_t from) {
                    out[to] += weight * in[from];
                  });
    }
  };
  window.ForEachRun(call, y.size() / pixels, std::ssize(taps), add);
  return y;
}

Result<Tensor> Convolve(const OpCall& call, const Tensor& x, const Tensor& w, bool may_be_direct,
                        Multiplier multiply) {
  constexpr int64_t kMostDirectOutputs = 4;
  HEARTH_ASSIGN(const int64_t groups, CheckGroups(call, x, w, false));
  HEARTH_ASSIGN(const ConvWindow window,
                ConvWindow::Over(call.node(), x, Dimensions(w.shape(), 2)));
  HEARTH_ASSIGN(const Tensor padded, Surround(call, x, window.before, window.padded, 0));
  const Shape shape = Join({x.dim(0), w.dim(0)}, window.positions);
  if (may_be_direct && w.dim(0) / groups <= kMostDirectOutputs) {
    return ConvolveDirectly(call, padded, w, window, shape);
  }
  const int64_t plane = Extent(window.padded, 0), depth = Extent(w.shape(), 1);
  HEARTH_ASSIGN(
      const Tensor patches,
      Materialize(call, Join(Join({x.dim(0) * x.dim(1)}, window.kernel), window.positions),
                  {padded, Join(Join({plane}, window.TapStrides()), window.PositionStrides())}));
  HEARTH_ASSIGN(
      const Tensor y,
      multiply(w.WithShape({groups, w.dim(0) / groups, depth}),
               patches.WithShape({x.dim(0), groups, depth, Extent(window.positions, 0)})));
  return y.WithShape(shape);
}

Status Conv(OpCall& call) {
  const auto multiply = [&](const Tensor& a, const Tensor& b) { return MatMul(call, a, b); };
  const bool single = call.in(0).type() != ElementType::kFloat64;
  HEARTH_ASSIGN(const Tensor y, Convolve(call, call.in(0), call.in(1), single, multiply));
  return GiveWithBias(call, y);
}

Status ConvInteger(OpCall& call) {
  HEARTH_ASSIGN(const Tensor x_zero, call.has(2) ? Reshape(call.in(2), {}) : Tensor());
  HEARTH_ASSIGN(const Tensor w_zero, AlongAxis(call.in(3), call.in(1), 0));
  HEARTH_ASSIGN(const Tensor x, CenterBytes(call, call.in(0), x_zero));
  HEARTH_ASSIGN(const Tensor w, CenterBytes(call, call.in(1), w_zero));
  return call.Give(Convolve(call, x, w, false, [&](const Tensor& a, const Tensor& b) {
    return MatMulOfBytes(call, a, b);
  }));
}

// The input is the convolution window's positions, and `padded` is all that they reach.
Result<ConvWindow> TransposedWindow(const NodeInfo& node, const Tensor& x, const Tensor& w) {
  HEARTH_ASSIGN(ConvWindow window, ConvWindow::Read(node, x, Dimensions(w.shape(), 2)));
  const auto extra = node.Ints("output_padding");
  auto wanted = node.Ints("output_shape");
  if (std::ssize(wanted) == x.rank()) wanted = wanted.subspan(2);
  HEARTH_REQUIRE((extra.empty() || std::ssize(extra) == window.axes()) &&
                     (wanted.empty() || std::ssize(wanted) == window.axes()) &&
                     ElementCount({extra.begin(), extra.end()}) &&
                     ElementCount({wanted.begin(), wanted.end()}) && Extent(x.shape(), 2) > 0,
                 "its output_padding or output_shape does not fit {}", Describe(x.shape()));
  window.positions = Dimensions(x.shape(), 2);
  for (int axis = 0; axis < window.axes(); ++axis) {
    const int64_t size = x.dim(axis + 2);
    int64_t whole = (size - 1) * window.strides[axis] + window.Span(axis);
    whole += extra.empty() ? 0 : extra[axis];
    if (!wanted.empty() || node.Text("auto_pad", "").starts_with("SAME")) {
      const int64_t kept = wanted.empty() ? size * window.strides[axis] : wanted[axis];
      whole = std::max(whole, kept);
      window.Center(node, axis, whole - kept);
    }
    window.padded.push_back(whole);
  }
  return window;
}

Status ConvTranspose(OpCall& call) {
  const Tensor& x = call.in(0);
  const Tensor& w = call.in(1);
  HEARTH_ASSIGN(const int64_t groups, CheckGroups(call, x, w, true));
  HEARTH_ASSIGN(const ConvWindow window, TransposedWindow(call.node(), x, w));
  const int64_t pixels = Extent(x.shape(), 2), depth = x.dim(1) / groups;
  HEARTH_ASSIGN(const Tensor weights,
                SwapAxes(call, w.WithShape({groups, depth, Extent(w.shape(), 1)}), 1, 2));
  HEARTH_ASSIGN(const Tensor parts,
                MatMul(call, weights, x.WithShape({x.dim(0), groups, depth, pixels})));
  HEARTH_ASSIGN(Tensor y,
                Filled(call, x.type(), Join({x.dim(0), w.dim(1) * groups}, window.padded), 0));
  VisitFloat(x.type(), [&]<class T>(T) {
    if (y.data() == nullptr) return;
    const auto taps = Offsets(window.kernel, window.TapStrides());
    const int64_t plane = Extent(window.padded, 0);
    call.ForRanges(y.size() / plane, pixels * 8, [&](int64_t first, int64_t end) {
      for (int64_t output = first; output < end; ++output) {
        window.ForEachRowAndTap(taps, [&](int64_t position, int64_t target, size_t tap) {
          const T* in = parts.data<T>() + (output * taps.size() + tap) * pixels + position;
          T* out = y.data<T>() + output * plane + target;
          for (int64_t i = 0; i < x.dim(-1); ++i) out[i * window.strides.back()] += in[i];
        });
      }
    });
  });
  for (int axis = 0; axis < window.axes(); ++axis) {
    HEARTH_ASSIGN(y, Narrow(call, y, axis + 2, window.before[axis],
                            window.padded[axis] - window.before[axis] - window.after[axis]));
  }
  return GiveWithBias(call, y);
}

constexpr OpSpec kConvOps[] = {
    {"Conv", 1, "F F F?", 1, HEARTH_WINDOW_ATTRIBUTES " group", Conv},
    {"ConvInteger", 10, "A A A? A?", 1, HEARTH_WINDOW_ATTRIBUTES " group", ConvInteger},
    {"ConvTranspose", 1, "F F F?", 1, HEARTH_WINDOW_ATTRIBUTES " group output_padding output_shape",
     ConvTranspose},
};

}  // namespace

std::span<const OpSpec> ConvOps() { return kConvOps; }

}  // namespace hearth
