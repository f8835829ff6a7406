#pragma once

#include <string_view>

#include "engine/kernels/common/attention.h"
#include "engine/kernels/common/product.h"
#include "engine/kernels/common/rowwise.h"
#include "engine/kernels/kernel_set.h"

namespace hearth::kernels {

template <class Simd, template <int> class Dot>
KernelSet MakeSet(std::string_view name) {
  return {.name = name,
          .product = SelectProduct<Simd, Dot>,
          .store_kv = StoreKv<Simd>,
          .attend = Attend<Simd>,
          .normalize = Normalize<Simd>,
          .activate = Activate<Simd>};
}

}  // namespace hearth::kernels
