#include "engine/generic/ops/pixel_window.h"

namespace hearth {
namespace {

Status CheckImages(const Tensor& x) {
  HEARTH_REQUIRE(x.rank() == 3 || x.rank() == 4, "it takes 3 or 4 axes, not {}",
                 Describe(x.shape()));
  return {};
}

}  // namespace

PixelWindow::Axis::Inside PixelWindow::Axis::At(int64_t position) const {
  const int64_t origin = position * stride - before;
  if (origin >= 0 && origin + (kernel - 1) * dilation < size) return {0, kernel, origin};
  const int64_t first = CeilDiv(std::max<int64_t>(-origin, 0), dilation);
  const int64_t end = std::min(kernel, CeilDiv(std::max<int64_t>(size - origin, 0), dilation));
  return first < end ? Inside{first, end - first, origin + first * dilation} : Inside{};
}

Result<PixelWindow> PixelWindow::Over(const NodeInfo& node, const Tensor& x) {
  HEARTH_TRY(CheckImages(x));
  Shape shape = x.shape();
  std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  const auto kernel = node.Ints("kernel_shape");
  HEARTH_ASSIGN(const ConvWindow window,
                ConvWindow::Over(node, Tensor::ShapeOnly(x.type(), std::move(shape)),
                                 {kernel.begin(), kernel.end()}));
  const auto axis = [&](int index) -> Axis {
    if (index < 0) return {};
    return {x.dim(index + 1),        window.kernel[index], window.strides[index],
            window.dilations[index], window.before[index], window.after[index],
            window.positions[index], window.padded[index]};
  };
  return PixelWindow{x.dim(0), x.dim(-1), axis(window.axes() - 2), axis(window.axes() - 1),
                     Join({x.dim(0)}, window.positions)};
}

Result<PixelWindow> PixelWindow::Whole(const Tensor& x) {
  HEARTH_TRY(CheckImages(x));
  const auto axis = [](int64_t size) { return Axis{.size = size, .kernel = size, .padded = size}; };
  return PixelWindow{x.dim(0), x.dim(-1), axis(x.rank() == 4 ? x.dim(1) : 1), axis(x.dim(-2)),
                     Join({x.dim(0)}, Shape(x.rank() - 2, 1))};
}

Result<PixelWindow> PixelWindow::OverRows(const Tensor& x) {
  HEARTH_REQUIRE(x.rank() > 0, "it multiplies a scalar as a matrix");
  const int64_t rows = Extent(x.shape(), 0, x.rank() - 1);
  return PixelWindow{.channels = x.dim(-1),
                     .x = {.size = rows, .positions = rows, .padded = rows},
                     .output_axes = Dimensions(x.shape(), 0, x.rank() - 1)};
}

}  // namespace hearth
