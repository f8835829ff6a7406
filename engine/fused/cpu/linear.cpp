#include <vector>

#include "engine/fused/cpu/adapter.h"
#include "engine/fused/cpu/operators.h"
#include "engine/fused/cpu/refine_largest.h"
#include "engine/matmul/product.h"

namespace hearth {
namespace {

class LinearOperator final : public Operator, private plan::Linear {
 public:
  explicit LinearOperator(const Linear& linear) : Linear(linear) {}

  size_t ScratchBytes(const StepSetup& setup) const override {
    const int rows = setup.most_rows[static_cast<int>(input.set)];
    size_t bytes = RoundUp(input.width, kRotatedBlockColumns) * sizeof(float);  // To refine.
    ForEachBatch(nullptr, [&](std::span<const ProductPart> batch) {
      bytes = std::max(bytes, ProductScratchBytes(*setup.kernels, batch, rows));
    });
    return bytes;
  }

  void Run(const Step& step) const override {
    if (step.Count(input) == 0) return;
    const auto row_of = [&](int64_t row) { return step.Row(input, static_cast<int>(row)); };
    ForEachBatch(&step, [&](std::span<const ProductPart> batch) {
      Multiply({*step.kernels, PoolLoop(*step.threads), step.scratch, step.watcher},
               {step.Count(input), row_of}, batch);
    });
    ApplyAdapters(step, *this);
    for (const Part& part : parts) {
      const std::optional<QuantizedMatrix>& matrix = part.matrix.quantized;
      if (matrix && matrix->layout.format.residuals) RefineLargest(step, *matrix, input, part.out);
    }
  }

 private:
  // Calls `body` with as many parts at a time as a product takes. Without a step they have no
  // `out`.
  void ForEachBatch(const Step* step, FunctionRef<void(std::span<const ProductPart>)> body) const {
    std::array<ProductPart, kMostProductParts> batch;
    size_t count = 0;
    for (const Part& part : parts) {
      batch[count++] = {&part.matrix, step != nullptr ? step->Row(part.out, 0) : nullptr,
                        part.out.stride()};
      if (count == batch.size() || &part == &parts.back())
        body({batch.data(), std::exchange(count, 0)});
    }
  }
};

}  // namespace

CpuOperator Lower(const plan::Linear& linear) { return std::make_unique<LinearOperator>(linear); }

}  // namespace hearth
