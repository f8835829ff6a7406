// A mixture of experts.

#include "engine/fused/cpu/operators.h"
#include "engine/matmul/expert_bank.h"

namespace hearth {
namespace {

class Experts final : public Operator {
 public:
  Experts(ExpertBank bank, const std::array<Rows, 4>& operands)
      : bank_(std::move(bank)), operands_(operands) {}

  size_t ScratchBytes(const StepSetup& setup) const override {
    return bank_.ScratchBytes(*setup.kernels, setup.most_rows[static_cast<int>(operands_[0].set)]);
  }

  void Run(const Step& step) const override {
    const auto& [x, shares, choices, out] = operands_;
    const auto of = [&](const Rows& rows) { return StridedRows{step.Row(rows, 0), rows.stride()}; };
    bank_.Run({*step.kernels, PoolLoop(*step.threads), step.scratch, step.watcher},
              {step.Count(x), shares.width, of(x), of(shares), of(choices), of(out)});
  }

 private:
  ExpertBank bank_;
  std::array<Rows, 4> operands_;
};

Result<ExpertBank> ReadBank(NodeReader& node) {
  ExpertFunction function;
  HEARTH_ASSIGN(function.activation, node.Text("function").and_then(ParseActivation));
  HEARTH_ASSIGN(function.gated, node.Int("gated", 0, 1));
  HEARTH_ASSIGN(function.alpha, node.Float("alpha"));
  HEARTH_ASSIGN(function.beta, node.Float("beta"));
  HEARTH_ASSIGN(function.limit, node.Float("limit"));
  ExpertBank::Biases biases;
  for (int part = 0; part < std::ssize(biases); ++part) {
    if (!node.HasInput(expert_input::kBiases + part)) continue;
    HEARTH_ASSIGN(biases[part], node.Floats(expert_input::kBiases + part));
  }
  std::vector<Weights> matrices;
  for (int input = expert_input::kMatrices; input < node.inputs(); ++input) {
    HEARTH_ASSIGN(matrices.emplace_back(), ReadMatrix(node, input));
  }
  return ExpertBank::Create(function, std::move(matrices), biases);
}

}  // namespace

BuiltOperator BuildExperts(NodeReader& node) {
  HEARTH_ASSIGN(const Rows x, node.Input(expert_input::kX));
  HEARTH_ASSIGN(const Rows shares, node.Input(expert_input::kShares));
  HEARTH_ASSIGN(const Rows choices, node.Input(expert_input::kChoices));
  HEARTH_ASSIGN(const Rows out, node.Output(0, x, x.width));
  HEARTH_ASSIGN(ExpertBank bank, ReadBank(node));
  if (bank.width() != x.width || shares.set != x.set || !shares.SameShape(choices)) {
    return Misshapen("its inputs do not fit its experts");
  }
  return std::make_unique<Experts>(std::move(bank), std::array{x, shares, choices, out});
}

}  // namespace hearth
