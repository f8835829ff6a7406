// Gathers the statistics of the rows that a matrix is multiplied by.
#pragma once

#include <vector>

#include "converter/quantize/pack_rotated.h"
#include "engine/matmul/product.h"

namespace hearth {

class InputMoments {
 public:
  // `threads` must outlive this object.
  InputMoments(int columns, ThreadPool& threads);

  static size_t BytesFor(int columns);

  void Add(const ProductInput& input);

  // Valid while this object is. Empty if no row was added.
  InputStatistics Finish();

 private:
  void Flush();

  int columns_;
  ThreadPool& threads_;
  SymmetricMatrix moments_;
  std::vector<float> pending_;  // Padded rows that are not yet in `moments_`.
  std::vector<float> squares_;
  int64_t tokens_ = 0;
};

}  // namespace hearth
