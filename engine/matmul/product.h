// Multiplies rows by weight matrices of any layout, for the fused path, experts and the generic
// path.
//
//   const ProductPart part{&weights, out, stride};
//   ... allocate ProductScratchBytes(kernels, {&part, 1}, rows) ...
//   Multiply({kernels, PoolLoop(threads), scratch}, {rows, input}, {&part, 1});
//
// A row's result has the same bits whichever rows and matrices it is computed with.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/base/function_ref.h"
#include "engine/base/thread_pool.h"
#include "engine/kernels/kernel_set.h"
#include "engine/kernels/weights.h"

namespace hearth {

// How many rows one pass of a product takes. With more, their rounded activations outgrow the L2
// cache. It is also the default size of a decoder's step.
inline constexpr int kPassRows = 128;

// The most matrices in one call of Multiply.
inline constexpr int kMostProductParts = 8;

struct ProductInput {
  int64_t rows;
  FunctionRef<const float*(int64_t row)> row;
};

// One of the matrices that multiply the same input, such as Q, K and V.
struct ProductPart {
  const Weights* weights;
  float* out;
  size_t stride;  // A quantized matrix writes whole panels, so a row must have room for them.
  const float* bias = nullptr;
};

// Is shown each matrix with its input, on the calling thread. Calibration uses it.
using ProductWatcher = FunctionRef<void(const Weights& weights, const ProductInput& input)>;

// Calls `body(task, thread)` for each task below `count`, on any threads.
using TaskBody = FunctionRef<void(int64_t task, int thread)>;
using TaskLoop = FunctionRef<void(int64_t count, TaskBody body)>;

inline auto PoolLoop(ThreadPool& threads) {
  return [&threads](int64_t count, TaskBody body) { threads.For(static_cast<int>(count), body); };
}

struct ProductContext {
  const KernelSet& kernels;
  TaskLoop for_tasks;
  std::byte* scratch;  // Starts on a cache line.
  const ProductWatcher* watcher = nullptr;
};

// Reads only the parts' weights.
size_t ProductScratchBytes(const KernelSet& kernels, std::span<const ProductPart> parts,
                           int64_t most_rows);

// The threads share the work of all the parts, whose matrices have equally many columns.
void Multiply(const ProductContext& context, const ProductInput& input,
              std::span<const ProductPart> parts);

// Whether MultiplyByRows suits this many rows and threads better than Multiply.
bool SplitsByRows(const Weights& weights, int64_t rows, int threads);
size_t RowSplitScratchBytes(const KernelSet& kernels, const Weights& weights, int threads);

// Gives each thread whole rows of a product, instead of some of the matrix. The rows then
// stay in one core's cache from each operator to the next.
void MultiplyByRows(const ProductContext& context, const ProductInput& input,
                    const ProductPart& part, int threads);

}  // namespace hearth
