#include "engine/ops/float_product.h"

#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <limits>

// Declared here because clang-tidy cannot parse GCC's omp.h.
extern "C" void omp_set_num_threads(int);

namespace hearth {

void MultiplyFloats(const FloatProduct& product) {
  // A setting of the calling thread. Without it oneDNN starts an OpenMP team beside our pool.
  omp_set_num_threads(1);
  const dnnl_status_t status =
      dnnl_sgemm('N', 'T', product.rows, product.outputs, product.depth, 1.0f, product.input,
                 static_cast<dnnl_dim_t>(product.input_stride), product.weights, product.depth,
                 0.0f, product.out, static_cast<dnnl_dim_t>(product.out_stride));
  if (status == dnnl_success) return;
  for (int row = 0; row < product.rows; ++row) {
    std::fill_n(product.out + row * product.out_stride, product.outputs,
                std::numeric_limits<float>::quiet_NaN());
  }
}

}  // namespace hearth
