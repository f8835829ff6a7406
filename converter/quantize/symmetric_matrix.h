// The linear algebra of error feedback, on the engine's float kernels. A BLAS would do the same
// with results that depend on its thread count.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "engine/base/function_ref.h"
#include "engine/base/thread_pool.h"
#include "engine/kernels/kernel_set.h"

namespace hearth {

// Only the upper triangle counts: in row i, the columns from i on.
class SymmetricMatrix {
 public:
  // All zeros. `size` is a multiple of kFloatTileOutputs.
  explicit SymmetricMatrix(int size) : size_(size), values_(static_cast<size_t>(size) * size) {}

  int size() const { return size_; }
  float* operator[](int row) { return &values_[static_cast<size_t>(row) * size_]; }
  const float* operator[](int row) const { return &values_[static_cast<size_t>(row) * size_]; }

  // Adds `weight` times the outer product of each row of `rows` with itself, from row and column
  // `first` on. `first` is a multiple of kFloatTileOutputs, and the rows have size() floats.
  void AddOuterProducts(std::span<const float> rows, float weight, int first,
                        const KernelSet& kernels, ThreadPool& threads);

  // Becomes T * this * T', where `transform` applies T to a vector in place.
  void Transform(FunctionRef<void(std::span<float>)> transform, ThreadPool& threads);

  // Becomes the upper triangular R with R' * R equal to this. False unless it is positive definite.
  bool FactorByCholesky(const KernelSet& kernels, ThreadPool& threads);

 private:
  void Transpose(bool keeps_upper, ThreadPool& threads);

  int size_;
  std::vector<float> values_;
};

}  // namespace hearth
