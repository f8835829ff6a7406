#include "converter/network/conv_weights.h"

#include <algorithm>

#include "engine/generic/ops/network_ops.h"

namespace hearth {
namespace {

// Winograd's method has 16 weights for every 9. With fewer channels its transforms cost more than
// it saves, and with more pairs of channels the longer read of the weights does.
constexpr int64_t kFewestWinogradChannels = 16;
constexpr int64_t kMostWinogradPairs = int64_t{256} * 256;

// The depthwise kernel gives floats, which hold this many products of bytes exactly.
constexpr int64_t kMostDepthwiseTaps = 256;

template <class T>
std::shared_ptr<const Constant> Named(const std::string& name, ElementType type, Shape shape,
                                      std::vector<T> elements) {
  Constant constant = Constant::Of(type, std::move(shape), std::move(elements));
  constant.name = name;
  return std::make_shared<const Constant>(std::move(constant));
}

// Where each weight goes in [group][panel][step][row of the panel][element of the step].
class PanelOrder {
 public:
  PanelOrder(const ConvGeometry& geometry, int64_t step_elements)
      : geometry_(geometry),
        step_elements_(step_elements),
        group_outputs_(geometry.outputs / geometry.groups),
        panels_(CeilDiv<int64_t>(group_outputs_, kPanelRows)),
        segment_(SegmentLength(geometry.group_channels, geometry.groups, geometry.width,
                               geometry.dilation)),
        steps_(geometry.taps() * geometry.group_channels / segment_ *
               CeilDiv(segment_, step_elements)) {}

  Shape shape() const { return {geometry_.groups, panels_, steps_, kPanelRows}; }
  int64_t rows() const { return geometry_.groups * panels_ * kPanelRows; }
  int64_t depth() const { return steps_ * step_elements_; }
  int64_t RowOf(int64_t output) const {
    return output / group_outputs_ * panels_ * kPanelRows + output % group_outputs_;
  }

  // `padding(output)` fills the rest of a segment's last step.
  template <class T, class Padding>
  std::vector<T> Pack(const std::vector<T>& weights, const Padding& padding) const {
    const int64_t taps = geometry_.taps(), channels = geometry_.group_channels;
    std::vector<int64_t> sources(depth(), -1), places(depth());
    for (int64_t at = 0; at < taps * channels; ++at) {
      sources[at / segment_ * RoundUp(segment_, step_elements_) + at % segment_] =
          at % channels * taps + at / channels;
    }
    for (int64_t at = 0; at < depth(); ++at)
      places[at] = at / step_elements_ * kPanelRows * step_elements_ + at % step_elements_;
    std::vector<T> packed(rows() * depth());
    for (int64_t output = 0; output < geometry_.outputs; ++output) {
      const int64_t row = RowOf(output);
      T* out = &packed[(row - row % kPanelRows) * depth() + row % kPanelRows * step_elements_];
      const T* in = &weights[output * taps * channels];
      for (size_t at = 0; at < sources.size(); ++at)
        out[places[at]] = sources[at] >= 0 ? in[sources[at]] : padding(output);
    }
    return packed;
  }

 private:
  const ConvGeometry& geometry_;
  int64_t step_elements_, group_outputs_, panels_, segment_, steps_;
};

// From [channel][tap] to [tap][channel].
template <class T, class Weight>
std::vector<T> ByTap(const ConvGeometry& geometry, const Weight& weight) {
  std::vector<T> packed(geometry.taps() * geometry.outputs);
  for (int64_t at = 0; at < std::ssize(packed); ++at) {
    const int64_t channel = at % geometry.outputs;
    packed[at] = static_cast<T>(weight(channel, channel * geometry.taps() + at / geometry.outputs));
  }
  return packed;
}

// [block of outputs][point][panel of the block][channel][row of the panel]
std::vector<float> ToWinogradPoints(const ConvGeometry& geometry,
                                    const std::vector<float>& weights) {
  constexpr double kTransform[4][3] = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
  const int64_t channels = geometry.group_channels, rows = RoundUp(geometry.outputs, kPanelRows);
  std::vector<float> packed(rows * kWinogradPoints * channels);
  for (int64_t output = 0; output < geometry.outputs; ++output) {
    const int64_t within = output % kTileChannels, block = output - within;
    const int64_t point_stride = std::min<int64_t>(kTileChannels, rows - block) * channels;
    float* out = &packed[(block * kWinogradPoints + within - within % kPanelRows) * channels +
                         within % kPanelRows];
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float* kernel = &weights[(output * channels + channel) * 9];
      for (int point = 0; point < kWinogradPoints; ++point) {
        double sum = 0;
        for (int tap = 0; tap < 9; ++tap)
          sum += kTransform[point / 4][tap / 3] * kernel[tap] * kTransform[point % 4][tap % 3];
        out[point * point_stride + channel * kPanelRows] = static_cast<float>(sum);
      }
    }
  }
  return packed;
}

}  // namespace

std::optional<ConvGeometry> ConvGeometry::Of(const Node& node, const Shape& weights) {
  const int64_t groups = node.Int("group", 1);
  if (weights.size() < 3 || weights.size() > 4 || ElementCount(weights).value_or(0) == 0 ||
      groups < 1 || weights[0] % groups != 0 ||
      (node.Has("kernel_shape") &&
       !std::ranges::equal(node.Ints("kernel_shape"), std::span(weights).subspan(2)))) {
    return std::nullopt;
  }
  const auto are_ones = [&](std::string_view name) {
    return std::ranges::count(node.Ints(name), 1) == std::ssize(node.Ints(name));
  };
  const auto dilations = node.Ints("dilations");
  return ConvGeometry{.outputs = weights[0],
                      .group_channels = weights[1],
                      .groups = groups,
                      .height = weights.size() == 4 ? weights[2] : 1,
                      .width = weights.back(),
                      .dilation = dilations.empty() ? 1 : dilations.back(),
                      .is_dense = are_ones("strides") && are_ones("dilations")};
}

PackedWeights PackFloatWeights(const ConvGeometry& geometry, const Constant& weights) {
  // A check may lack the weights, and needs only their size.
  const auto pack = [&](std::string_view method, const Shape& shape, const auto& arrange) {
    Constant packed =
        Constant::Of(ElementType::kFloat32, shape,
                     weights.load_error ? std::vector<float>() : arrange(weights.Floats()));
    packed.name = weights.name;
    packed.load_error = weights.load_error;
    return PackedWeights{method, std::make_shared<const Constant>(std::move(packed))};
  };
  using Floats = std::vector<float>;
  const int64_t outputs = geometry.outputs, channels = geometry.group_channels;
  if (geometry.is_depthwise()) {
    return pack("depthwise", {geometry.height, geometry.width, outputs}, [&](const Floats& given) {
      return ByTap<float>(geometry, [&](int64_t /*channel*/, int64_t at) { return given[at]; });
    });
  }
  if (geometry.height == 3 && geometry.width == 3 && geometry.is_dense && geometry.groups == 1 &&
      std::min(outputs, channels) >= kFewestWinogradChannels &&
      outputs * channels <= kMostWinogradPairs) {
    return pack("winograd",
                {CeilDiv<int64_t>(outputs, kPanelRows) * kWinogradPoints, channels, kPanelRows},
                [&](const Floats& given) { return ToWinogradPoints(geometry, given); });
  }
  const PanelOrder order(geometry, 1);
  return pack("patches", order.shape(), [&](const Floats& given) {
    return order.Pack(given, [](int64_t /*output*/) { return 0.0f; });
  });
}

PackedWeights PackIntegerWeights(const ConvGeometry& geometry, const IntegerWeights& weights) {
  const auto& [name, codes, zeros, scales] = weights;
  if (geometry.is_depthwise() && geometry.taps() <= kMostDepthwiseTaps) {
    const auto centered = [&](int64_t channel, int64_t at) {
      return weights.codes[at] - weights.zeros[channel];
    };
    return {.method = "depthwise",
            .weights = Named(name, ElementType::kInt16,
                             {geometry.height, geometry.width, geometry.outputs},
                             ByTap<int16_t>(geometry, centered)),
            .scales = scales};
  }
  const PanelOrder order(geometry, kStepBytes);
  const int64_t depth = geometry.taps() * geometry.group_channels;
  std::vector<uint32_t> sums(order.rows());
  std::vector<int32_t> row_zeros(order.rows());
  for (int64_t output = 0; output < geometry.outputs; ++output) {
    auto sum = static_cast<uint32_t>((order.depth() - depth) * zeros[output]);
    for (const int8_t code : std::span(codes).subspan(output * depth, depth)) sum += code;
    sums[order.RowOf(output)] = sum;
    row_zeros[order.RowOf(output)] = zeros[output];
  }
  Shape shape = order.shape();
  const Shape by_row = {shape[0], shape[1], kPanelRows};
  shape.push_back(kStepBytes);
  const auto padding = [&](int64_t output) { return static_cast<int8_t>(weights.zeros[output]); };
  const bool has_zeros = std::ranges::count(zeros, 0) < std::ssize(zeros);
  return {"patches", Named(name, ElementType::kInt8, shape, order.Pack(codes, padding)),
          Named("", ElementType::kInt32, by_row, std::move(sums)),
          has_zeros ? Named("", ElementType::kInt32, by_row, std::move(row_zeros)) : nullptr,
          scales};
}

}  // namespace hearth
