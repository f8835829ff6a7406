// Pools regions of interest of a feature map into bins, from bilinear samples.
#include <algorithm>
#include <cmath>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

// Along one axis of one region. Real ones have a few dozen.
constexpr int64_t kMaxSamples = 1 << 16;

// A sample between two pixels of an axis.
struct Sample {
  int64_t low, high;
  float share;  // Of `high`.
};

// A region's samples along one axis. Those outside the map are zero, and are left out.
struct AxisSamples {
  int64_t per_bin = 0;
  std::vector<Sample> inside;
  std::vector<size_t> starts = {0};  // For each bin, and one past the last.

  std::span<const Sample> Of(int64_t bin) const {
    return std::span(inside).subspan(starts[bin], starts[bin + 1] - starts[bin]);
  }
};

// `from` and `to` are the region's ends, before spatial_scale.
Result<AxisSamples> SamplesOf(const NodeInfo& node, float from, float to, int64_t bins,
                              int64_t size) {
  const bool half_pixel = node.Text("coordinate_transformation_mode",
                                    node.opset < 16 ? "" : "half_pixel") == "half_pixel";
  const float scale = node.Float("spatial_scale", 1), shift = half_pixel ? 0.5f : 0;
  const float start = from * scale - shift, length = (to * scale - shift) - start;
  const float width = (half_pixel ? length : std::max(length, 1.0f)) / static_cast<float>(bins);
  AxisSamples samples{node.Int("sampling_ratio", 0)};
  if (samples.per_bin <= 0) {
    samples.per_bin = std::max<int64_t>(ConvertElement<int64_t>(std::ceil(width)), 0);
  }
  HEARTH_REQUIRE(std::max<int64_t>(samples.per_bin, 1) <= kMaxSamples / bins,
                 "a region needs more than {} samples along an axis", kMaxSamples);
  for (int64_t bin = 0; bin < bins; ++bin) {
    for (int64_t index = 0; index < samples.per_bin; ++index) {
      const float at =
          start + static_cast<float>(bin) * width +
          (static_cast<float>(index) + 0.5f) * width / static_cast<float>(samples.per_bin);
      if (!(at >= -1 && at <= static_cast<float>(size))) continue;
      const int64_t low = std::clamp<int64_t>(static_cast<int64_t>(at), 0, size - 1);
      const float share = low + 1 < size ? std::max(at - static_cast<float>(low), 0.0f) : 0;
      samples.inside.push_back({low, std::min(low + 1, size - 1), share});
    }
    samples.starts.push_back(samples.inside.size());
  }
  return samples;
}

// `samples` counts those outside the map too. As in ONNX Runtime and the specification's reference,
// the maximum is over each sample's four weighted pixels.
template <class T>
T PoolBin(const T* plane, int64_t width, std::span<const Sample> rows,
          std::span<const Sample> columns, int64_t samples, bool maximum) {
  const bool all_inside = samples > 0 && std::ssize(rows) * std::ssize(columns) == samples;
  T result = maximum && all_inside ? -INFINITY : 0;
  for (const Sample& row : rows) {
    const T *above = plane + row.low * width, *below = plane + row.high * width;
    for (const Sample& column : columns) {
      const T a = (1 - row.share) * (1 - column.share) * above[column.low];
      const T b = (1 - row.share) * column.share * above[column.high];
      const T c = row.share * (1 - column.share) * below[column.low];
      const T d = row.share * column.share * below[column.high];
      result = maximum ? std::max({result, a, b, c, d}) : result + (a + b + c + d);
    }
  }
  return maximum ? result : result / static_cast<T>(std::max<int64_t>(samples, 1));
}

Status PoolRegion(const OpCall& call, int64_t region, const Tensor& y) {
  const Tensor& x = call.in(0);
  const int64_t image = call.in(2).Int(region), height = y.dim(2), width = y.dim(3);
  HEARTH_REQUIRE(image >= 0 && image < x.dim(0), "region {} is in image {}, of {}", region, image,
                 x.dim(0));
  const auto edge = [&](int index) {
    return static_cast<float>(call.in(1).Number(4 * region + index));
  };
  HEARTH_ASSIGN(const auto rows, SamplesOf(call.node(), edge(1), edge(3), height, x.dim(2)));
  HEARTH_ASSIGN(const auto columns, SamplesOf(call.node(), edge(0), edge(2), width, x.dim(3)));
  const bool maximum = call.node().Text("mode", "avg") == "max";
  const int64_t bins = height * width, samples = rows.per_bin * columns.per_bin;
  VisitFloat(x.type(), [&]<class T>(T) {
    call.ForRanges(x.dim(1) * bins, 4 * samples, [&](int64_t first, int64_t end) {
      for (int64_t at = first; at < end; ++at) {
        const T* plane = x.data<T>() + (image * x.dim(1) + at / bins) * x.dim(2) * x.dim(3);
        y.data<T>()[region * x.dim(1) * bins + at] = PoolBin(
            plane, x.dim(3), rows.Of(at % bins / width), columns.Of(at % width), samples, maximum);
      }
    });
  });
  return {};
}

Status RoiAlign(OpCall& call) {
  // A bin is computed without yielding.
  constexpr int64_t kMaxSamplingRatio = 256;
  const Tensor& x = call.in(0);
  const int64_t regions = call.in(2).size();
  HEARTH_REQUIRE(
      x.rank() == 4 && Extent(x.shape(), 2) > 0 && call.in(1).shape() == (Shape{regions, 4}),
      "the regions {} and their {} image numbers do not fit {}", Describe(call.in(1).shape()),
      regions, Describe(x.shape()));
  HEARTH_REQUIRE(call.node().Int("sampling_ratio", 0) <= kMaxSamplingRatio,
                 "its sampling_ratio is over {}", kMaxSamplingRatio);
  HEARTH_ASSIGN(const Tensor y,
                call.New(x.type(), {regions, x.dim(1), call.node().Int("output_height", 1),
                                    call.node().Int("output_width", 1)}));
  for (int64_t region = 0; region < regions && y.data() != nullptr; ++region) {
    HEARTH_TRY(PoolRegion(call, region, y));
  }
  return call.Give(y);
}

constexpr OpSpec kRoiAlignOps[] = {
    {"RoiAlign", 10, "F F I", 1,
     "coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg|max output_height "
     "output_width sampling_ratio spatial_scale",
     RoiAlign}};

}  // namespace

std::span<const OpSpec> RoiAlignOps() { return kRoiAlignOps; }

}  // namespace hearth
