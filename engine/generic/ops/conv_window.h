// The convolution window: the geometry of a kernel that slides over the spatial axes of [batch,
// channel, ...].
#pragma once

#include <algorithm>

#include "engine/base/memory.h"
#include "engine/generic/ops/strides.h"

// The convolution window's attributes, for an OpSpec.
#define HEARTH_WINDOW_ATTRIBUTES \
  "auto_pad=|NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides"

namespace hearth {

// Each list has an entry for each spatial axis.
struct ConvWindow {
  Shape kernel, strides, dilations;
  Shape before, after;  // Padding.
  Shape positions;      // How many positions the kernel takes, which is the output's size.
  Shape padded;         // The input's size with padding, including any extra that ceil_mode needs.

  // Reads and checks the attributes. Leaves `positions` and `padded` empty.
  static Result<ConvWindow> Read(const NodeInfo& node, const Tensor& x, Shape kernel);
  // As Read, and also fills `positions` and `padded` for `x`.
  static Result<ConvWindow> Over(const NodeInfo& node, const Tensor& x, Shape kernel);

  int axes() const { return static_cast<int>(kernel.size()); }
  int64_t Span(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  // Splits `total` padding between `before` and `after`, as auto_pad says.
  void Center(const NodeInfo& node, int axis, int64_t total);

  // Strides in a padded plane: between the kernel's positions, and between its elements (taps).
  Strides PositionStrides() const;
  Strides TapStrides() const;

  // Calls `body(first position of the row, where its element lies in a padded plane, tap)` for
  // each row of positions and each element of the kernel. `taps` is from Offsets.
  template <class Body>
  void ForEachRowAndTap(std::span<const int64_t> taps, const Body& body) const {
    const Strides steps = PositionStrides();
    for (int64_t first = 0, end = Extent(positions, 0); first < end; first += positions.back()) {
      const int64_t start = OffsetOf(first, positions, steps);
      for (size_t tap = 0; tap < taps.size(); ++tap) body(first, start + taps[tap], tap);
    }
  }

  // Covers each channel's positions with runs within a row, on several threads. Calls
  // `body(channel, first position, where its first element lies in a padded plane, positions)` for
  // each run.
  template <class Body>
  void ForEachRun(const OpCall& call, int64_t channels, int64_t taps, const Body& body) const {
    constexpr int64_t kMostRunElements = 1 << 23;
    const Strides steps = PositionStrides();
    const int64_t width = positions.back(), pixels = Extent(positions, 0);
    const int64_t length = std::min(width, CeilDiv(kMostRunElements, std::max<int64_t>(taps, 1)));
    const int64_t row_runs = CeilDiv(width, length), runs = pixels / width * row_runs;
    call.ForRanges(channels * runs, length * taps, [&](int64_t run, int64_t end) {
      int64_t channel = run / runs, column = run % row_runs * length;
      for (int64_t first = run % runs / row_runs * width + column; run < end; ++run) {
        const int64_t count = std::min(length, width - column);
        body(channel, first, OffsetOf(first, positions, steps), count);
        if ((column += count) == width) column = 0;
        if ((first += count) < pixels) continue;
        first = 0;
        ++channel;
      }
    });
  }
};

// The offset of each element of `shape`, in row-major order.
std::vector<int64_t> Offsets(const Shape& shape, const Strides& strides);

// Returns a tensor of spatial size `size`, filled with `value`, with `x` copied in at `origin`.
Result<Tensor> Surround(const OpCall& call, const Tensor& x, const Shape& origin, const Shape& size,
                        double value);

// Calls `body(i, i * stride)` for each i below `count`, so that the usual strides vectorize.
template <class Body>
void ForEachStep(int64_t count, int64_t stride, const Body& body) {
  const auto loop = [&](auto step) {
    for (int64_t i = 0; i < count; ++i) body(i, i * step);
  };
  if (stride == 1) return loop(std::integral_constant<int64_t, 1>());
  stride == 2 ? loop(std::integral_constant<int64_t, 2>()) : loop(stride);
}

}  // namespace hearth
