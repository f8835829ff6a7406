// Hearth's operators for convolutional and 8-bit networks, as the converter and the engine both
// know them. Their tensors have the channels last. docs/package-format.md describes each.
#pragma once

#include <cstdint>
#include <string_view>

#include "engine/kernels/network_kernels.h"

namespace hearth {

namespace op {
inline constexpr std::string_view kChannelsFirst = "hearth.ChannelsFirst";
inline constexpr std::string_view kChannelsLast = "hearth.ChannelsLast";
inline constexpr std::string_view kCombine = "hearth.Combine";
inline constexpr std::string_view kMaxPool = "hearth.MaxPool";
inline constexpr std::string_view kScaleChannels = "hearth.ScaleChannels";
inline constexpr std::string_view kTable = "hearth.Table";

// These end with an epilogue.
inline constexpr std::string_view kAffine = "hearth.Affine";
inline constexpr std::string_view kAveragePool = "hearth.AveragePool";
inline constexpr std::string_view kConv2d = "hearth.Conv2d";
inline constexpr std::string_view kIntegerConv = "hearth.IntegerConv";
inline constexpr std::string_view kIntegerDense = "hearth.IntegerDense";
}  // namespace op

// The inputs of the operators that end with an epilogue.
namespace network_input {
enum : size_t {
  kX,
  kScale,
  kBias,
  kAddend,
  kGains,
  kTable,
  kZero,
  kWeights,
  kWeightSums,
  kWeightZeros
};
}

// The values of the attribute `curve`, in the order of Curve.
inline constexpr std::string_view kCurveNames[] = {
    "none", "clip", "leaky_relu", "hard_sigmoid", "hard_swish", "sigmoid", "silu", "round"};

// A patch's weights are in the order [kernel row][kernel column][channel of the group]. This many
// at a time meet consecutive elements of the input, and are padded to whole steps.
inline int64_t SegmentLength(int64_t group_channels, int64_t groups, int64_t kernel_width,
                             int64_t dilation) {
  return groups == 1 && dilation == 1 ? group_channels * kernel_width : group_channels;
}

}  // namespace hearth
