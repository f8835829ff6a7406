#include "engine/matmul/product.h"

#include <algorithm>
#include <array>

#include "engine/matmul/float_product.h"

namespace hearth {
namespace {

// The size of a task: small enough that threads finish together, and large enough that claiming it
// costs nothing in comparison.
constexpr int kTaskWeights = 32 * 1024;
constexpr int kTaskActivations = 16 * 1024;

// The rows of a task of MultiplyByRows. With fewer, unpacking the weights costs too much. The most
// are a few more than a pass, so that 256 patches and a class token make two tasks.
constexpr int kLeastBlockRows = 48;
constexpr int kMostBlockRows = kPassRows + 4;

// How a quantized part is computed.
struct PartPlan {
  const ProductPart* part;
  ProductKernels kernels;
  size_t rounded_offset;
  bool rounds;  // Otherwise it reads the activations that the part before it rounded.
  int task_pairs;
  int first_task;

  const QuantizedMatrix& matrix() const { return *part->weights->quantized; }
};

struct ProductPlan {
  ProductPlan(const KernelSet& kernels, std::span<const ProductPart> all_parts, int64_t rows) {
    for (const ProductPart& part : all_parts) {
      if (!part.weights->quantized) continue;
      const PanelLayout& layout = part.weights->quantized->layout;
      const bool rounds = count == 0 || layout.format.rotated ||
                          layout.format != parts[count - 1].matrix().layout.format;
      // A rotated product takes two pairs at once.
      const int task_pairs = RoundUp(CeilDiv(kTaskWeights, 2 * kPanelRows * layout.columns),
                                     layout.format.rotated ? 2 : 1);
      const ProductKernels product = kernels.product(layout.format);
      const size_t offset = rounds ? scratch_bytes : parts[count - 1].rounded_offset;
      parts[count++] = {&part, product, offset, rounds, task_pairs, tasks};
      tasks += CeilDiv(layout.pairs(), task_pairs);
      if (!rounds) continue;
      scratch_bytes +=
          RoundUp(product.row_bytes(layout) * std::min<int64_t>(rows, kPassRows), kCacheLineBytes);
    }
  }

  std::array<PartPlan, kMostProductParts> parts;
  int count = 0;
  int tasks = 0;
  size_t scratch_bytes = 0;
};

QuantizedMatrix WithBias(const ProductPart& part) {
  QuantizedMatrix matrix = *part.weights->quantized;
  matrix.bias = part.bias;
  return matrix;
}

void MultiplyFloats(const ProductContext& context, const ProductInput& input,
                    const ProductPart& part, int row_groups) {
  const FloatProduct product{*part.weights, input.rows, input.row, part.out, part.stride, 1,
                             part.bias,     nullptr,    row_groups};
  context.for_tasks(product.tasks(),
                    [&](int64_t task, int /*thread*/) { product.RunTask(context.kernels, task); });
}

void MultiplyPass(const ProductContext& context, const ProductPlan& plan, const ProductInput& input,
                  int64_t first_row, int rows) {
  const std::span parts = std::span(plan.parts).first(plan.count);
  const int task_rows = CeilDiv(kTaskActivations, parts[0].matrix().layout.columns);
  context.for_tasks(CeilDiv(rows, task_rows), [&](int64_t task, int /*thread*/) {
    const int first = static_cast<int>(task) * task_rows;
    for (int row = first; row < std::min(rows, first + task_rows); ++row) {
      for (const PartPlan& part : parts) {
        if (!part.rounds) continue;
        part.kernels.quantize(part.matrix(), input.row(first_row + row), row, rows,
                              context.scratch + part.rounded_offset);
      }
    }
  });
  context.for_tasks(plan.tasks, [&](int64_t task, int /*thread*/) {
    const PartPlan& own = std::ranges::upper_bound(parts, task, {}, &PartPlan::first_task)[-1];
    const ProductPart& part = *own.part;
    const int pairs = own.matrix().layout.pairs();
    const int first = static_cast<int>(task - own.first_task) * own.task_pairs;
    const int end = std::min(first + own.task_pairs, pairs);
    float* out = part.out + first_row * part.stride;
    own.kernels.multiply(WithBias(part), first, end, context.scratch + own.rounded_offset, rows,
                         out, part.stride);
  });
}

}  // namespace

size_t ProductScratchBytes(const KernelSet& kernels, std::span<const ProductPart> parts,
                           int64_t most_rows) {
  return ProductPlan(kernels, parts, most_rows).scratch_bytes;
}

void Multiply(const ProductContext& context, const ProductInput& input,
              std::span<const ProductPart> parts) {
  for (const ProductPart& part : parts) {
    if (context.watcher != nullptr) (*context.watcher)(*part.weights, input);
    if (!part.weights->quantized) MultiplyFloats(context, input, part, 1);
  }
  const ProductPlan plan(context.kernels, parts, input.rows);
  // Rows are divided evenly, since a last pass of a few would wait for memory.
  for (int64_t row = 0; plan.count > 0 && row < input.rows;) {
    const int64_t left = input.rows - row, count = CeilDiv(left, CeilDiv(left, kPassRows));
    MultiplyPass(context, plan, input, row, static_cast<int>(count));
    row += count;
  }
}

bool SplitsByRows(const Weights& weights, int64_t rows, int threads) {
  // Every thread reads the whole matrix, and a quantized task cannot yield.
  constexpr int64_t kMostWeights = 4 << 20;
  return int64_t{weights.rows} * weights.columns <= kMostWeights &&
         rows >= int64_t{kLeastBlockRows} * threads;
}

size_t RowSplitScratchBytes(const KernelSet& kernels, const Weights& weights, int threads) {
  if (!weights.quantized) return 0;
  const PanelLayout& layout = weights.quantized->layout;
  return threads * RoundUp(kernels.product(layout.format).row_bytes(layout) * kMostBlockRows,
                           kCacheLineBytes);
}

void MultiplyByRows(const ProductContext& context, const ProductInput& input,
                    const ProductPart& part, int threads) {
  if (!part.weights->quantized) return MultiplyFloats(context, input, part, threads);
  const QuantizedMatrix matrix = WithBias(part);
  const ProductKernels product = context.kernels.product(matrix.layout.format);
  const size_t thread_bytes = RowSplitScratchBytes(context.kernels, *part.weights, 1);
  const int64_t blocks = RoundUp(CeilDiv(input.rows, kMostBlockRows), threads);
  context.for_tasks(blocks, [&](int64_t block, int thread) {
    const int64_t first = block * input.rows / blocks;
    const int rows = static_cast<int>((block + 1) * input.rows / blocks - first);
    std::byte* rounded = context.scratch + thread * thread_bytes;
    for (int row = 0; row < rows; ++row)
      product.quantize(matrix, input.row(first + row), row, rows, rounded);
    product.multiply(matrix, 0, matrix.layout.pairs(), rounded, rows,
                     part.out + first * part.stride, part.stride);
  });
}

}  // namespace hearth
