// Lays out a convolution's weights for the kernels, as docs/package-format.md describes.
#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "converter/graph/graph.h"

namespace hearth {

// A matrix product is a convolution with a kernel of one pixel.
struct ConvGeometry {
  // `weights` is [outputs, channels of a group, kernel...]. Unset if the node does not fit them.
  static std::optional<ConvGeometry> Of(const Node& node, const Shape& weights);

  int64_t taps() const { return height * width; }
  bool is_depthwise() const { return groups > 1 && group_channels == 1 && outputs == groups; }

  int64_t outputs, group_channels;
  int64_t groups = 1, height = 1, width = 1;
  int64_t dilation = 1;   // Along the width.
  bool is_dense = false;  // Whether all strides and dilations are 1.

  auto operator<=>(const ConvGeometry&) const = default;  // NOLINT(modernize-use-nullptr)
};

// A weight is (code - zero) * scale.
struct IntegerWeights {
  std::string name;
  std::vector<int8_t> codes;   // [outputs][channels of a group][tap]
  std::vector<int32_t> zeros;  // For each output, as are the scales.
  std::vector<float> scales;
};

struct PackedWeights {
  std::string_view method;
  std::shared_ptr<const Constant> weights;
  // Only for integers, and some may be null.
  std::shared_ptr<const Constant> sums, zeros;
  std::vector<float> scales;
};

PackedWeights PackFloatWeights(const ConvGeometry& geometry, const Constant& weights);
PackedWeights PackIntegerWeights(const ConvGeometry& geometry, const IntegerWeights& weights);

// Weights that several nodes share are packed once, as are those of a calibration's many trials.
// The key has the weights' value, any operand or flag that changes how they are read, and the
// geometry.
using WeightCache = std::map<std::tuple<ValueId, int, ConvGeometry>, PackedWeights>;

}  // namespace hearth
