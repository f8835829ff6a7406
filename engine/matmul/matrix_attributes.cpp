#include "engine/matmul/matrix_attributes.h"

#include <cmath>

namespace hearth {

Result<Weights> MatrixAttributes::Apply(Weights weights, size_t input) const {
  const auto at = [&](std::span<const int64_t> list) {
    return input < list.size() ? list[input] : 0;
  };
  const int64_t exponent = at(scale_exponents);
  const int limit = weights.quantized ? kMaxScaleExponent : 0;
  if (exponent < -limit || exponent > limit) {
    return Fail(ErrorCode::kBadFile, "attribute {} is out of range", kScaleExponents);
  }
  if (!weights.quantized) return weights;
  weights.quantized->factor = std::ldexp(1.0f, static_cast<int>(exponent));
  QuantizedFormat& format = weights.quantized->layout.format;
  format.float_activations = at(float_activations) != 0;
  if (!format.valid())
    return Fail(ErrorCode::kBadFile, "attribute {} does not fit the matrix", kFloatActivations);
  return weights;
}

}  // namespace hearth
