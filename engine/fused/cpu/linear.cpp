// Products of one input with one or more weight matrices, such as Q, K and V.
#include <vector>

#include "engine/fused/cpu/adapter.h"
#include "engine/fused/cpu/operators.h"
#include "engine/fused/cpu/refine_largest.h"
#include "engine/matmul/product.h"

namespace hearth {
namespace {

class Linear final : public Operator {
 public:
  Linear(const Rows& input, std::vector<Weights> matrices, std::vector<ProductOutput> outputs)
      : input_(input), matrices_(std::move(matrices)), outputs_(std::move(outputs)) {}

  size_t ScratchBytes(const StepSetup& setup) const override {
    const int rows = setup.most_rows[static_cast<int>(input_.set)];
    size_t bytes = RoundUp(input_.width, kRotatedBlockColumns) * sizeof(float);  // To refine.
    ForEachBatch(nullptr, [&](std::span<const ProductPart> parts) {
      bytes = std::max(bytes, ProductScratchBytes(*setup.kernels, parts, rows));
    });
    return bytes;
  }

  void Run(const Step& step) const override {
    if (step.Count(input_) == 0) return;
    const auto input = [&](int64_t row) { return step.Row(input_, static_cast<int>(row)); };
    ForEachBatch(&step, [&](std::span<const ProductPart> parts) {
      Multiply({*step.kernels, PoolLoop(*step.threads), step.scratch, step.watcher},
               {step.Count(input_), input}, parts);
    });
    ApplyAdapters(step, input_, outputs_);
    for (size_t index = 0; index < matrices_.size(); ++index) {
      const std::optional<QuantizedMatrix>& matrix = matrices_[index].quantized;
      if (matrix && matrix->layout.format.residuals)
        RefineLargest(step, *matrix, input_, outputs_[index].rows);
    }
  }

 private:
  // Calls `body` with as many parts at a time as a product takes. Without a step they have no
  // `out`.
  void ForEachBatch(const Step* step, FunctionRef<void(std::span<const ProductPart>)> body) const {
    std::array<ProductPart, kMostProductParts> parts;
    size_t count = 0;
    for (size_t index = 0; index < matrices_.size(); ++index) {
      const Rows& out = outputs_[index].rows;
      parts[count++] = {&matrices_[index], step != nullptr ? step->Row(out, 0) : nullptr,
                        out.stride()};
      if (count == parts.size() || index + 1 == matrices_.size())
        body({parts.data(), std::exchange(count, 0)});
    }
  }

  Rows input_;
  std::vector<Weights> matrices_;
  std::vector<ProductOutput> outputs_;
};

}  // namespace

BuiltOperator BuildLinear(NodeReader& node) {
  HEARTH_ASSIGN(const Rows input, node.Input(0));
  std::vector<Weights> matrices;
  std::vector<ProductOutput> outputs;
  for (int index = 1; index < std::max(node.inputs(), 2); ++index) {
    HEARTH_ASSIGN(matrices.emplace_back(), ReadMatrix(node, index));
    if (matrices.back().columns != input.width) return Misshapen("a matrix does not fit the input");
    HEARTH_ASSIGN(const Rows out, node.Output(index - 1, input, matrices.back().rows));
    outputs.push_back({node.info().outputs[index - 1], out});
  }
  return std::make_unique<Linear>(input, std::move(matrices), std::move(outputs));
}

}  // namespace hearth
