// Chooses the quantized product for a format, over an instruction set's `Dot` (integer_sums.h).
#pragma once

#include "engine/kernels/common/block_product.h"
#include "engine/kernels/common/dequantizing_product.h"
#include "engine/kernels/common/rotated_product.h"

namespace hearth::kernels {

template <class Simd, template <int> class Dot, int kBits>
ProductKernels SelectProductOfBits(const QuantizedFormat& format) {
  if (format.rotated) return RotatedProduct<Simd, Dot<kBits>, kBits>::Kernels();
  if (format.float_activations) return DequantizingProduct<Simd, kBits>::Kernels();
  if (format.group < kBlockColumns) {
    return format.zero_points ? BlockProduct<Simd, Dot<kBits>, kBits, kMinGroup, true>::Kernels()
                              : BlockProduct<Simd, Dot<kBits>, kBits, kMinGroup, false>::Kernels();
  }
  return format.zero_points
             ? BlockProduct<Simd, Dot<kBits>, kBits, kBlockColumns, true>::Kernels()
             : BlockProduct<Simd, Dot<kBits>, kBits, kBlockColumns, false>::Kernels();
}

template <class Simd, template <int> class Dot>
ProductKernels SelectProduct(const QuantizedFormat& format) {
  return format.bits == 4 ? SelectProductOfBits<Simd, Dot, 4>(format)
                          : SelectProductOfBits<Simd, Dot, 8>(format);
}

}  // namespace hearth::kernels
