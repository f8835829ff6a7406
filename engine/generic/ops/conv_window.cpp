#include "engine/generic/ops/conv_window.h"

#include <algorithm>
#include <numeric>

#include "engine/base/memory.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

// Small enough that a setting times a dimension cannot overflow.
constexpr int64_t kMaxSetting = 1 << 20;

Result<Shape> CheckSettings(std::string_view name, Shape given, size_t count, int64_t lowest) {
  if (given.empty()) given.assign(count, lowest);
  HEARTH_REQUIRE(given.size() == count && *std::min_element(given.begin(), given.end()) >= lowest &&
                     *std::max_element(given.begin(), given.end()) <= kMaxSetting,
                 "its {} {} must be {} numbers from {} to {}", name, Describe(given), count, lowest,
                 kMaxSetting);
  return given;
}

Strides Times(Strides strides, const Shape& factors) {
  for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] *= factors[axis];
  return strides;
}

}  // namespace

Result<ConvWindow> ConvWindow::Read(const NodeInfo& node, const Tensor& x, Shape kernel) {
  const int axes = x.rank() - 2;
  HEARTH_REQUIRE(axes > 0 && std::ssize(kernel) == axes, "a kernel of {} does not fit {}",
                 Describe(kernel), Describe(x.shape()));
  HEARTH_REQUIRE(!node.Has("kernel_shape") || std::ranges::equal(node.Ints("kernel_shape"), kernel),
                 "its kernel_shape does not fit its kernel of {}", Describe(kernel));
  const auto settings = [&](std::string_view name, int count, int lowest) {
    return CheckSettings(name, {node.Ints(name).begin(), node.Ints(name).end()}, count, lowest);
  };
  ConvWindow window;
  HEARTH_ASSIGN(window.kernel, CheckSettings("kernel", std::move(kernel), axes, 1));
  HEARTH_ASSIGN(window.strides, settings("strides", axes, 1));
  HEARTH_ASSIGN(window.dilations, settings("dilations", axes, 1));
  HEARTH_ASSIGN(Shape pads, settings("pads", 2 * axes, 0));
  if (node.Text("auto_pad", "") == "VALID") pads.assign(pads.size(), 0);
  window.before.assign(pads.begin(), pads.begin() + axes);
  window.after.assign(pads.begin() + axes, pads.end());
  return window;
}

void ConvWindow::Center(const NodeInfo& node, int axis, int64_t total) {
  before[axis] = node.Text("auto_pad", "") == "SAME_UPPER" ? total / 2 : total - total / 2;
  after[axis] = total - before[axis];
}

Result<ConvWindow> ConvWindow::Over(const NodeInfo& node, const Tensor& x, Shape kernel) {
  HEARTH_ASSIGN(ConvWindow window, Read(node, x, std::move(kernel)));
  const bool same = node.Text("auto_pad", "").starts_with("SAME");
  for (int axis = 0; axis < window.axes(); ++axis) {
    const int64_t size = x.dim(axis + 2), stride = window.strides[axis], span = window.Span(axis);
    if (same) {
      window.Center(node, axis,
                    std::max<int64_t>((CeilDiv(size, stride) - 1) * stride + span - size, 0));
    }
    const int64_t room = window.before[axis] + size + window.after[axis];
    const bool rounds_up = node.Int("ceil_mode", 0) != 0;
    const int64_t slack = room - span + (rounds_up ? stride - 1 : 0);
    HEARTH_REQUIRE(slack >= 0 && size > 0, "a kernel of {} is larger than {}",
                   Describe(window.kernel), Describe(x.shape()));
    int64_t last = slack / stride;
    if (rounds_up && last * stride >= window.before[axis] + size) --last;
    window.positions.push_back(last + 1);
    window.padded.push_back(std::max(room, last * stride + span));
  }
  HEARTH_TRY(CheckShape(window.padded));
  return window;
}

Strides ConvWindow::PositionStrides() const { return Times(StridesOf(padded), strides); }

Strides ConvWindow::TapStrides() const { return Times(StridesOf(padded), dilations); }

std::vector<int64_t> Offsets(const Shape& shape, const Strides& strides) {
  std::vector<int64_t> offsets = {0};
  offsets.reserve(Extent(shape, 0));
  for (size_t axis = shape.size(); axis-- > 0;) {
    const size_t inner = offsets.size();
    offsets.resize(inner * shape[axis]);
    for (size_t at = inner; at < offsets.size(); ++at)
      offsets[at] = offsets[at - inner] + strides[axis];
  }
  return offsets;
}

Result<Tensor> Surround(const OpCall& call, const Tensor& x, const Shape& origin, const Shape& size,
                        double value) {
  const Shape shape = Join(Dimensions(x.shape(), 0, 2), size);
  if (shape == x.shape()) return x;
  HEARTH_ASSIGN(Tensor field, call.New(x.type(), shape));
  if (field.data() == nullptr) return field;
  const Strides strides = StridesOf(size);
  const int64_t corner =
      std::inner_product(origin.begin(), origin.end(), strides.begin(), int64_t{0});
  const auto rows = Offsets(Dimensions(x.shape(), 2, x.rank() - 1), strides);
  const int64_t plane = Extent(size, 0), width = x.dim(-1);
  VisitHeld(x.type(), [&]<class T>(T) {
    call.ForRanges(field.size() / plane, plane, [&](int64_t first, int64_t end) {
      const T* in = x.data<T>() + first * std::ssize(rows) * width;
      for (T* out = field.data<T>() + first * plane; first < end; ++first, out += plane) {
        std::fill_n(out, plane, ConvertElement<T>(value));
        for (const int64_t row : rows)
          std::copy_n(std::exchange(in, in + width), width, out + corner + row);
      }
    });
  });
  return field;
}

}  // namespace hearth
