// Reads a picture between its pixels, at the points of a grid.
#include <algorithm>
#include <cmath>

#include "engine/base/memory.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

constexpr int kMaxAxes = 3;
constexpr int kMaxAxisTaps = 4;

struct Tap {
  int64_t offset;
  double weight;
};

// Keys' cubic kernel, with a = -0.75 as in PyTorch.
double CubicWeight(double distance) {
  constexpr double kA = -0.75;
  if (distance <= 1) return ((kA + 2) * distance - (kA + 3)) * distance * distance + 1;
  return kA * (((distance - 5) * distance + 8) * distance - 4);
}

class Sampler {
 public:
  explicit Sampler(const NodeInfo& node)
      : aligned_(node.Int("align_corners", 0) != 0),
        pads_zeros_(node.Text("padding_mode", "zeros") == "zeros"),
        reflects_(node.Text("padding_mode", "") == "reflection") {
    const std::string_view mode = node.Text("mode", "linear");
    taps_ = mode == "nearest" ? 1 : mode.ends_with("linear") ? 2 : kMaxAxisTaps;
  }

  int taps() const { return taps_; }

  // Writes the pixels that `coordinate`, which is -1 to 1 inside the picture, reads along an axis.
  template <class T>
  int AxisTaps(T coordinate, int64_t size, Tap* taps) const {
    const auto pixels = static_cast<T>(size);
    const T exact =
        aligned_ ? (coordinate + 1) / 2 * (pixels - 1) : ((coordinate + 1) * pixels - 1) / 2;
    const double at = std::clamp<double>(exact, -0x1p52, 0x1p52);
    const double first = taps_ == 1 ? std::nearbyint(at) : std::floor(at) - (taps_ == 2 ? 0 : 1);
    int count = 0;
    for (int tap = 0; tap < taps_; ++tap) {
      const int64_t pixel = ConvertElement<int64_t>(first + tap);
      if (pads_zeros_ && (pixel < 0 || pixel >= size)) continue;
      const double distance = std::abs(first + tap - at);
      taps[count++] = {Inside(pixel, size), taps_ == 1   ? 1
                                            : taps_ == 2 ? 1 - distance
                                                         : CubicWeight(distance)};
    }
    return count;
  }

 private:
  int64_t Inside(int64_t pixel, int64_t size) const {
    if (!reflects_ || size == 1) return std::clamp<int64_t>(pixel, 0, size - 1);
    // The mirror stands at the middle of the outermost pixel, or at its edge.
    const int64_t period = aligned_ ? 2 * size - 2 : 2 * size;
    const int64_t phase = (pixel % period + period) % period;
    return phase < size ? phase : period - phase - (aligned_ ? 0 : 1);
  }

  bool aligned_, pads_zeros_, reflects_;
  int taps_;
};

// Appends the taps of one point, whose coordinates name the last axis first.
template <class T>
void AddTaps(const Sampler& sampler, const Tensor& x, const T* point, std::vector<Tap>& taps) {
  const size_t first = taps.size();
  taps.push_back({0, 1});
  for (int axis = 2; axis < x.rank(); ++axis) {
    Tap along[kMaxAxisTaps];
    const size_t count = sampler.AxisTaps(point[x.rank() - 1 - axis], x.dim(axis), along);
    const size_t before = taps.size() - first;
    taps.resize(first + before * count);
    for (size_t index = before * count; index-- > 0;) {
      const Tap outer = taps[first + index / count], inner = along[index % count];
      taps[first + index] = {outer.offset * x.dim(axis) + inner.offset,
                             outer.weight * inner.weight};
    }
  }
}

template <class T>
void Sample(const OpCall& call, const Tensor& x, const Tensor& grid, const Tensor& y) {
  // Their taps stay in the first cache while every channel is read.
  constexpr int64_t kBlockPoints = 64;
  const Sampler sampler(call.node());
  const int64_t channels = x.dim(1), plane = Extent(x.shape(), 2), points = Extent(y.shape(), 2);
  const int64_t blocks = CeilDiv(points, kBlockPoints);
  const auto sample_block = [&](int64_t image, int64_t first, std::vector<Tap>& taps) {
    const int64_t count = std::min(kBlockPoints, points - first);
    size_t ends[kBlockPoints];
    taps.clear();
    for (int64_t point = 0; point < count; ++point) {
      AddTaps(sampler, x, grid.data<T>() + (image * points + first + point) * grid.dim(-1), taps);
      ends[point] = taps.size();
    }
    for (int64_t channel = image * channels; channel < (image + 1) * channels; ++channel) {
      const T* pixels = x.data<T>() + channel * plane;
      size_t tap = 0;
      for (int64_t point = 0; point < count; ++point) {
        double sum = 0;
        for (; tap < ends[point]; ++tap) sum += taps[tap].weight * pixels[taps[tap].offset];
        y.data<T>()[channel * points + first + point] = static_cast<T>(sum);
      }
    }
  };
  call.ForRanges(x.dim(0) * blocks, kBlockPoints * channels * sampler.taps() * sampler.taps(),
                 [&](int64_t first, int64_t end) {
                   std::vector<Tap> taps;
                   for (int64_t block = first; block < end; ++block) {
                     sample_block(block / blocks, block % blocks * kBlockPoints, taps);
                   }
                 });
}

Status GridSample(OpCall& call) {
  const ElementType type = call.in(0).type();
  const ElementType floats = HeldAs(type) == ElementType::kFloat32 ? type : ElementType::kFloat64;
  HEARTH_ASSIGN(const Tensor x, Convert(call, call.in(0), floats));
  HEARTH_ASSIGN(const Tensor grid, Convert(call, call.in(1), floats));
  HEARTH_REQUIRE(x.rank() > 2 && grid.rank() == x.rank() && grid.dim(0) == x.dim(0) &&
                     grid.dim(-1) == x.rank() - 2 && Extent(x.shape(), 2) > 0,
                 "the grid {} does not fit {}", Describe(grid.shape()), Describe(x.shape()));
  if (grid.dim(-1) > kMaxAxes) {
    return Fail(ErrorCode::kUnsupported, "more than {} spatial axes are not implemented", kMaxAxes);
  }
  HEARTH_ASSIGN(const Tensor y, call.New(floats, Join({x.dim(0), x.dim(1)},
                                                      Dimensions(grid.shape(), 1, x.rank() - 1))));
  if (y.data() != nullptr) VisitFloat(floats, [&]<class T>(T) { Sample<T>(call, x, grid, y); });
  return call.Give(Convert(call, y, type));
}

// The grid that moves a picture by affine matrices.
Status AffineGrid(OpCall& call) {
  const Tensor& matrices = call.in(0);
  const Shape size = call.in(1).Ints();
  const int axes = static_cast<int>(call.in(1).size()) - 2;
  HEARTH_REQUIRE((axes == 2 || axes == 3) && matrices.shape() == (Shape{size[0], axes, axes + 1}),
                 "the matrices {} do not fit the size {}", Describe(matrices.shape()),
                 Describe(size));
  const Shape picture = Dimensions(size, 2);
  HEARTH_ASSIGN(const Tensor points, call.New(ElementType::kFloat64, Join(picture, {axes + 1})));
  const double edge = call.node().Int("align_corners", 0) != 0 ? 0 : 1;
  double* out = points.data<double>();
  for (int64_t point = 0; point < Extent(picture, 0) && out != nullptr; ++point) {
    int64_t rest = point;
    for (int axis = axes - 1; axis >= 0; rest /= picture[axis--]) {
      const double span = std::max(static_cast<double>(picture[axis] - 1) + edge, 1.0);
      *out++ = (2 * static_cast<double>(rest % picture[axis]) + edge) / span - 1;
    }
    *out++ = 1;
  }
  HEARTH_ASSIGN(const Tensor rows,
                Convert(call, points.WithShape({Extent(picture, 0), axes + 1}), matrices.type()));
  HEARTH_ASSIGN(const Tensor y, MatMul(call, rows, matrices, /*transposed=*/true));
  return call.Give(y.WithShape(Join(Join({size[0]}, picture), {axes})));
}

constexpr OpSpec kGridSampleOps[] = {
    {"AffineGrid", 20, "F I$", 1, "align_corners", AffineGrid},
    {"GridSample", 16, "N F", 1,
     "align_corners mode=linear|bilinear|nearest|cubic|bicubic "
     "padding_mode=zeros|border|reflection",
     GridSample},
};

}  // namespace

std::span<const OpSpec> GridSampleOps() { return kGridSampleOps; }

}  // namespace hearth
