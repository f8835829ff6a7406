// Builds an instruction set's NetworkKernels from its `Simd` and its arithmetic (patch_math.h).
#pragma once

#include "engine/kernels/common/codes.h"
#include "engine/kernels/common/depthwise.h"
#include "engine/kernels/common/epilogue.h"
#include "engine/kernels/common/patch_product.h"
#include "engine/kernels/common/pooling.h"
#include "engine/kernels/common/winograd.h"

namespace hearth::kernels {

template <class Simd, class Floats = FloatMath<Simd>, class Codes = WideningMath<Simd>,
          class DepthwiseCodes = DepthwiseCodeMath<Simd>>
NetworkKernels MakeNetworkKernels() {
  return {.multiply_floats = PatchProduct<Simd, Floats>::Multiply,
          .multiply_codes = PatchProduct<Simd, Codes>::Multiply,
          .depthwise_floats = Depthwise<Simd, DepthwiseFloatMath<Simd>>::Convolve,
          .depthwise_codes = Depthwise<Simd, DepthwiseCodes>::Convolve,
          .finish = Finisher<Simd>::Finish,
          .to_winograd = ToWinograd<Simd>,
          .from_winograd = FromWinograd<Simd>,
          .max_floats = MaxOfWindow<Simd, float>,
          .max_codes = MaxOfWindow<Simd, uint8_t>,
          .average_floats = AverageOfWindow<Simd, float>,
          .average_codes = AverageOfWindow<Simd, uint8_t>,
          .quantize = QuantizeFloats<Simd>,
          .dequantize = DequantizeCodes<Simd>,
          .find_range = FindRange<Simd>,
          .look_up = LookUpCodes<Simd>,
          .combine = CombineCodes<Simd>};
}

template <class Simd>
void UseVnni(NetworkKernels& networks) {
  networks.multiply_codes = PatchProduct<Simd, VnniMath<Simd>>::Multiply;
  networks.depthwise_codes = Depthwise<Simd, DepthwiseCodeMath<Simd>>::Convolve;
}

}  // namespace hearth::kernels
