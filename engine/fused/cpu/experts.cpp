// A mixture of experts.

#include "engine/fused/cpu/operators.h"
#include "engine/matmul/expert_bank.h"

namespace hearth {
namespace {

class ExpertsOperator final : public Operator, private plan::Experts {
 public:
  explicit ExpertsOperator(const Experts& experts) : Experts(experts) {}

  size_t ScratchBytes(const StepSetup& setup) const override {
    return bank.ScratchBytes(*setup.kernels, setup.most_rows[static_cast<int>(x.set)]);
  }

  void Run(const Step& step) const override {
    const auto of = [&](const Rows& rows) { return StridedRows{step.Row(rows, 0), rows.stride()}; };
    bank.Run({*step.kernels, PoolLoop(*step.threads), step.scratch, step.watcher},
             {step.Count(x), shares.width, of(x), of(shares), of(choices), of(out)});
  }
};

}  // namespace

CpuOperator Lower(const plan::Experts& experts) {
  return std::make_unique<ExpertsOperator>(experts);
}

}  // namespace hearth
