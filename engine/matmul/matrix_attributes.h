// The attributes that describe a node's quantized matrices, on both paths. Each is optional, and
// has an integer for each of the node's inputs.
#pragma once

#include <span>
#include <string_view>

#include "engine/base/result.h"
#include "engine/kernels/weights.h"

namespace hearth {

// 1 where the product does not round its activations.
inline constexpr std::string_view kFloatActivations = "float_activations";
// The weights are the stored ones times two to this power.
inline constexpr std::string_view kScaleExponents = "scale_exponents";
// Keeps 2^exponent and its inverse normal floats.
inline constexpr int kMaxScaleExponent = 120;

struct MatrixAttributes {
  std::span<const int64_t> float_activations;
  std::span<const int64_t> scale_exponents;

  // Applies the attributes to `weights`, which are the node's input `input`.
  Result<Weights> Apply(Weights weights, size_t input) const;
};

}  // namespace hearth
