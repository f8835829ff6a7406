// Builds an instruction set's KernelSet from its `Simd` (vector.h) and its `Dot` (integer_sums.h).
#pragma once

#include <string_view>

#include "engine/kernels/common/conv1d.h"
#include "engine/kernels/common/float_attention.h"
#include "engine/kernels/common/float_product.h"
#include "engine/kernels/common/integer_attention.h"
#include "engine/kernels/common/networks.h"
#include "engine/kernels/common/product.h"
#include "engine/kernels/common/recurrence.h"
#include "engine/kernels/common/rowwise.h"
#include "engine/kernels/kernel_set.h"

namespace hearth::kernels {

template <class Simd, template <int> class Dot>
KernelSet MakeSet(std::string_view name,
                  const NetworkKernels& networks = MakeNetworkKernels<Simd>()) {
  constexpr bool kMultipliesPairs = requires { Simd::AddPairProducts; };
  return {
      .name = name,
      .product = SelectProduct<Simd, Dot>,
      .multiply_floats = FloatProduct<Simd>::Multiply,
      .conv1d = Conv1d<Simd>::Run,
      .attention = {FloatAttention<Simd, Half>::Kernels(), FloatAttention<Simd, float>::Kernels(),
                    FloatAttention<Simd, int8_t>::Kernels(), IntegerAttention<Simd>::Kernels()},
      .normalize = Normalize<Simd>,
      .activate = Activate<Simd>,
      .softmax = Softmax<Simd>,
      .convolve = Convolve<Simd>,
      .recur = Recurrence<Simd>::Run,
      .prefers_integer_kv = kMultipliesPairs,
      .networks = networks,
  };
}

}  // namespace hearth::kernels
