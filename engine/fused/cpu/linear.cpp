// Products of one input with one or more weight matrices, such as Q, K and V: the input is rounded
// once, and the threads share the panels of all of them.
#include <vector>

#include "engine/fused/cpu/adapter.h"
#include "engine/fused/cpu/operators.h"
#include "engine/fused/cpu/refine_largest.h"
#include "engine/matmul/float_product.h"
#include "engine/matmul/product_tasks.h"

namespace hearth {
namespace {

class Linear final : public Operator {
 public:
  explicit Linear(const Rows& input) : input_(input) {}

  void AddPart(const Weights& weights, int value, const Rows& out) {
    outputs_.push_back({value, out});
    const int units = weights.quantized ? weights.quantized->layout.pairs() : 0;
    task_units_ = PairsPerTask(weights);
    parts_.push_back({weights, out, units, tasks_});
    tasks_ += CeilDiv(units, task_units_);
  }

  size_t ScratchBytes(const StepSetup& setup) const override {
    const auto& matrix = parts_[0].weights.quantized;
    if (!matrix) return 0;
    return setup.kernels->product(matrix->layout.format).block_bytes * matrix->layout.blocks() *
           setup.most_rows[static_cast<int>(input_.set)];
  }

  void Run(const Step& step) const override {
    const int rows = step.Count(input_);
    if (rows == 0) return;
    if (!parts_[0].weights.quantized) return RunFloats(step);
    const ProductKernels product =
        step.kernels->product(parts_[0].weights.quantized->layout.format);
    step.ForEachRow(input_, [&](int row) {
      product.quantize(step.Row(input_, row), input_.width, row, rows, step.scratch);
    });
    ForEachTask(step, [&](const Part& part, int first, int end) {
      product.multiply(*part.weights.quantized, first, end, step.scratch, rows,
                       step.Row(part.out, 0), part.out.stride());
    });
    ApplyAdapters(step, input_, outputs_);
    for (const Part& part : parts_) {
      if (part.weights.quantized->layout.format.residuals) {
        RefineLargest(step, *part.weights.quantized, input_, part.out);
      }
    }
  }

 private:
  struct Part {
    Weights weights;
    Rows out;
    int units;  // Of work: pairs of quantized panels.
    int first_task;
  };

  void RunFloats(const Step& step) const {
    const auto input = [&](int64_t row) { return step.Row(input_, static_cast<int>(row)); };
    for (const Part& part : parts_) {
      const FloatProduct product{part.weights, step.Count(input_), input, step.Row(part.out, 0),
                                 part.out.stride()};
      step.threads->For(static_cast<int>(product.tasks()),
                        [&](int task, int /*thread*/) { product.RunTask(*step.kernels, task); });
    }
    ApplyAdapters(step, input_, outputs_);
  }

  // Calls `body(part, first, end)` with ranges of units.
  template <class Body>
  void ForEachTask(const Step& step, const Body& body) const {
    step.threads->For(tasks_, [&](int task, int /*thread*/) {
      const Part* part = &parts_.back();
      while (part->first_task > task) --part;
      const int first = (task - part->first_task) * task_units_;
      body(*part, first, std::min(first + task_units_, part->units));
    });
  }

  Rows input_;
  std::vector<Part> parts_;
  std::vector<ProductOutput> outputs_;
  int task_units_ = 0;
  int tasks_ = 0;
};

std::optional<QuantizedFormat> FormatOf(const Weights& weights) {
  return weights.quantized ? std::optional(weights.quantized->layout.format) : std::nullopt;
}

}  // namespace

BuiltOperator BuildLinear(NodeReader& node) {
  HEARTH_ASSIGN(const Rows input, node.Input(0));
  HEARTH_ASSIGN(const Weights first, ReadMatrix(node, 1));
  auto linear = std::make_unique<Linear>(input);
  for (int index = 1; index < node.inputs(); ++index) {
    HEARTH_ASSIGN(const Weights weights, ReadMatrix(node, index));
    if (weights.columns != input.width) return Misshapen("a matrix does not fit the input");
    if (FormatOf(weights) != FormatOf(first)) return Misshapen("its matrices differ in format");
    HEARTH_ASSIGN(const Rows out, node.Output(index - 1, input, weights.rows));
    linear->AddPart(weights, node.info().outputs[index - 1], out);
  }
  return linear;
}

}  // namespace hearth
