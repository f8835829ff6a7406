// Resampling, one axis at a time.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

struct Scaling {
  int axis;
  int64_t from, to;
  double scale;
  double start = 0, end = 1;  // The region of interest.
};

// Upsample and opset 10's Resize have no attributes for what later opsets choose.
bool IsEarly(const NodeInfo& node) { return node.opset < 11 || node.op == "Upsample"; }

std::string_view Transformation(const NodeInfo& node) {
  return node.Text("coordinate_transformation_mode", IsEarly(node) ? "asymmetric" : "half_pixel");
}

double SourceOf(const NodeInfo& node, const Scaling& scaling, int64_t index) {
  const std::string_view mode = Transformation(node);
  const auto at = static_cast<double>(index), from = static_cast<double>(scaling.from);
  const auto to = static_cast<double>(scaling.to);
  const double centered = (at + 0.5) / scaling.scale - 0.5;
  if (mode == "asymmetric") return at / scaling.scale;
  if (mode == "align_corners") {
    const double size = node.opset < kWholeCornersOpset ? from * scaling.scale : to;
    return to == 1 ? 0 : at * (from - 1) / (size - 1);
  }
  if (mode == "pytorch_half_pixel") return to == 1 ? 0 : centered;
  if (mode == "tf_half_pixel_for_nn") return centered + 0.5;
  if (mode == "half_pixel_symmetric")
    return from / 2 * (1 - to / (scaling.scale * from)) + centered;
  if (mode != "tf_crop_and_resize") return centered;
  return (scaling.start + (scaling.end - scaling.start) * (to == 1 ? 0.5 : at / (to - 1))) *
         (from - 1);
}

double Nearest(const NodeInfo& node, double scale, double source) {
  const std::string_view mode = node.Text("nearest_mode", !IsEarly(node) ? "round_prefer_floor"
                                                          : scale < 1    ? "ceil"
                                                                         : "floor");
  if (mode == "floor") return std::floor(source);
  if (mode == "ceil") return std::ceil(source);
  return mode == "round_prefer_ceil" ? std::floor(source + 0.5) : std::ceil(source - 0.5);
}

double CubicWeight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

// Index i of the axis becomes the sum of weights[i][tap] times index places[i][tap] of `x`.
Result<Tensor> BlendAlong(const OpCall& call, const Tensor& x, int axis, const Tensor& places,
                          const Tensor& weights) {
  Shape shape = x.shape();
  const int64_t from = shape[axis], to = shape[axis] = places.dim(0), taps = places.dim(1);
  HEARTH_ASSIGN(Tensor y, call.New(x.type(), std::move(shape)));
  if (y.data() == nullptr) return y;
  HEARTH_REQUIRE(from > 0 && taps > 0, "it resizes an empty axis");
  const int64_t inner = Extent(x.shape(), axis + 1);
  // A row may be long and have many taps, so it is cut for the node to yield.
  const int64_t piece = std::min(inner, CeilDiv(int64_t{1} << 20, taps));
  const int64_t pieces = CeilDiv(inner, piece);
  VisitFloat(x.type(), [&]<class T>(T) {
    call.ForRanges(y.size() / inner * pieces, piece * taps, [&](int64_t at, int64_t end) {
      // Counted, not divided, since a row may be one element.
      int64_t start = at % pieces * piece, index = at / pieces % to, outer = at / pieces / to;
      for (; at < end; ++at) {
        const int64_t first_tap = index * taps, count = std::min(piece, inner - start);
        const T* rows = x.data<T>() + outer * from * inner + start;
        T* __restrict out = y.data<T>() + (outer * to + index) * inner + start;
        for (int64_t tap = first_tap; tap < first_tap + taps; ++tap) {
          const T* in = rows + places.data<int64_t>()[tap] * inner;
          const auto weight = static_cast<T>(weights.data<double>()[tap]);
          if (tap == first_tap) {
            for (int64_t i = 0; i < count; ++i) out[i] = weight * in[i];
          } else {
            for (int64_t i = 0; i < count; ++i) out[i] += weight * in[i];
          }
        }
        if ((start += count) < inner) continue;
        start = 0;
        if (++index < to) continue;
        index = 0;
        ++outer;
      }
    });
  });
  return y;
}

Result<Tensor> ResizeAxis(const OpCall& call, const Tensor& x, const Scaling& scaling) {
  const NodeInfo& node = call.node();
  const std::string_view mode = node.Text("mode", "nearest"), transformation = Transformation(node);
  const double squeeze = node.Int("antialias", 0) != 0 ? std::min(scaling.scale, 1.0) : 1;
  const int64_t reach =
      ConvertElement<int32_t>(std::min(std::ceil((mode == "cubic" ? 2 : 1) / squeeze), 1e9));
  const int64_t taps = mode == "nearest" ? 1 : 2 * reach;
  HEARTH_ASSIGN(const Tensor places, call.New(ElementType::kInt64, {scaling.to, taps}));
  HEARTH_ASSIGN(const Tensor weights, call.New(ElementType::kFloat64, places.shape()));
  HEARTH_ASSIGN(const Tensor inside, call.New(ElementType::kBool, {scaling.to}));
  const bool excludes = node.Int("exclude_outside", 0) != 0;
  const double last = static_cast<double>(scaling.from - 1),
               a = node.Float("cubic_coeff_a", -0.75f);
  for (int64_t index = 0; index < scaling.to && !call.dry(); ++index) {
    // As a float, like the scale, or a position that should be whole would round down.
    const double source = static_cast<float>(SourceOf(node, scaling, index));
    inside.data<uint8_t>()[index] = source >= 0 && source <= last ? 1 : 0;
    double* row = weights.data<double>() + index * taps;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double place = taps == 1 ? Nearest(node, scaling.scale, source)
                                     : std::floor(source) + static_cast<double>(tap + 1 - reach);
      const double distance = std::abs(place - source) * squeeze;
      row[tap] = mode == "cubic" ? CubicWeight(distance, a) : std::max(1 - distance, 0.0);
      if (excludes && (place < 0 || place > last)) row[tap] = 0;
      places.data<int64_t>()[index * taps + tap] =
          ConvertElement<int64_t>(std::clamp(place, 0.0, last));
    }
    const double sum = std::accumulate(row, row + taps, 0.0);
    std::transform(row, row + taps, row, [=](double weight) { return weight / sum; });
  }
  const Shape along = Join({scaling.to}, Shape(x.rank() - scaling.axis - 1, 1));
  HEARTH_ASSIGN(Tensor y, taps == 1 ? Gather(call, x, places.WithShape({scaling.to}), scaling.axis)
                                    : BlendAlong(call, x, scaling.axis, places, weights));
  if (transformation != "tf_crop_and_resize") return y;
  HEARTH_ASSIGN(const Tensor outside,
                Filled(call, y.type(), {}, node.Float("extrapolation_value", 0)));
  return Select(call, inside.WithShape(along), y, outside);
}

Result<std::vector<Scaling>> ReadScalings(const OpCall& call) {
  const NodeInfo& node = call.node();
  const Tensor& x = call.in(0);
  const Tensor& scales = call.in(IsEarly(node) ? 1 : 2);
  const Tensor& sizes = call.in(3);
  HEARTH_ASSIGN(auto axes, CheckAxes(node.Ints("axes"), x.rank()));
  for (int axis = 0; axis < x.rank() && node.Ints("axes").empty(); ++axis) axes.push_back(axis);
  const int64_t count = std::ssize(axes);
  const bool crops = Transformation(node) == "tf_crop_and_resize";
  HEARTH_REQUIRE((sizes.size() > 0 ? sizes : scales).size() == count &&
                     (!crops || call.in(1).size() == 2 * count),
                 "its scales, sizes or region do not fit {} axes", count);
  std::vector<Scaling> scalings;
  for (int64_t index = 0; index < count; ++index) {
    Scaling& scaling = scalings.emplace_back(Scaling{axes[index], x.dim(axes[index])});
    const auto from = static_cast<double>(scaling.from);
    scaling.scale = sizes.size() == 0                  ? scales.Number(index)
                    : sizes.Int(index) == scaling.from ? 1
                                                       : sizes.Number(index) / from;
    scaling.to = sizes.size() > 0
                     ? sizes.Int(index)
                     : ConvertElement<int64_t>(static_cast<float>(from * scaling.scale));
    HEARTH_REQUIRE(scaling.scale > 0 && std::isfinite(scaling.scale), "it scales an axis by {}",
                   scaling.scale);
    if (!crops) continue;
    scaling.start = call.in(1).Number(index);
    scaling.end = call.in(1).Number(count + index);
  }
  const std::string_view policy = node.Text("keep_aspect_ratio_policy", "stretch");
  if (sizes.size() == 0 || policy == "stretch") return scalings;
  const auto [least, most] =
      std::minmax_element(scalings.begin(), scalings.end(),
                          [](const auto& a, const auto& b) { return a.scale < b.scale; });
  const double scale = (policy == "not_larger" ? least : most)->scale;
  for (Scaling& scaling : scalings) {
    scaling.scale = scale;
    scaling.to = ConvertElement<int64_t>(scale * static_cast<double>(scaling.from) + 0.5);
  }
  return scalings;
}

Status Resize(OpCall& call) {
  const ElementType type = call.in(0).type();
  const bool blends = !IsFloat(type) && call.node().Text("mode", "nearest") != "nearest";
  HEARTH_ASSIGN(const auto scalings, ReadScalings(call));
  HEARTH_ASSIGN(Tensor y, Convert(call, call.in(0), blends ? ElementType::kFloat64 : type));
  for (const Scaling& scaling : scalings) {
    if (scaling.scale == 1 && scaling.start == 0 && scaling.end == 1) continue;
    HEARTH_ASSIGN(y, ResizeAxis(call, y, scaling));
  }
  return call.Give(Convert(call, y, type));
}

constexpr OpSpec kResizeOps[] = {
    {"Resize", 10, "A A?$ F?$ I?$", 1,
     "antialias axes coordinate_transformation_mode=half_pixel|half_pixel_symmetric|"
     "pytorch_half_pixel|align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize "
     "cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy=stretch|not_larger|not_smaller mode=nearest|linear|cubic "
     "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil",
     Resize},
    {"Upsample", 9, "A F$", 1, "mode=nearest|linear", Resize},
};

}  // namespace

std::span<const OpSpec> ResizeOps() { return kResizeOps; }

}  // namespace hearth
