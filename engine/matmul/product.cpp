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
    own.kernels.multiply(own.matrix(), first, end, context.scratch + own.rounded_offset, rows, out,
                         part.stride);
    if (part.bias == nullptr) return;
    for (const int side : {0, pairs}) {
      const int from = (side + first) * kPanelRows;
      const int to = std::min((side + end) * kPanelRows, part.weights->rows);
      if (from < to)
        context.kernels.add_bias(part.bias + from, to - from, rows, out + from, part.stride);
    }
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
    if (part.weights->quantized) continue;
    const FloatProduct product{*part.weights, input.rows, input.row, part.out,
                               part.stride,   1,          part.bias};
    context.for_tasks(product.tasks(), [&](int64_t task, int /*thread*/) {
      product.RunTask(context.kernels, task);
    });
  }
  const ProductPlan plan(context.kernels, parts, input.rows);
  // Rows are divided evenly, since a last pass of a few would wait for memory.
  for (int64_t row = 0; plan.count > 0 && row < input.rows;) {
    const int64_t left = input.rows - row, count = CeilDiv(left, CeilDiv(left, kPassRows));
    MultiplyPass(context, plan, input, row, static_cast<int>(count));
    row += count;
  }
}

}  // namespace hearth
