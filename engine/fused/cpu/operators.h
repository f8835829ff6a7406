// Lowers each checked operation to the CPU's kernels.
#pragma once

#include <memory>
#include <utility>

#include "engine/fused/cpu/operator.h"
#include "engine/fused/plan/operation.h"

namespace hearth {

using CpuOperator = std::unique_ptr<const Operator>;

CpuOperator Lower(const plan::Activate& op);
CpuOperator Lower(const plan::Attention& attention);
CpuOperator Lower(const plan::Binary& op);
CpuOperator Lower(const plan::CausalConv& conv);
CpuOperator Lower(const plan::Embed& op);
CpuOperator Lower(const plan::Experts& experts);
CpuOperator Lower(const plan::Grouped& op);
CpuOperator Lower(const plan::Linear& linear);
CpuOperator Lower(const plan::Norm& op);
CpuOperator Lower(const plan::Pick& op);
CpuOperator Lower(const plan::PositionRows& op);
CpuOperator Lower(const plan::Recurrence& recurrence);
CpuOperator Lower(const plan::Rotary& op);
CpuOperator Lower(const plan::SampledRows& op);

inline CpuOperator LowerToCpu(const plan::Operation& operation) {
  return std::visit([](const auto& typed) { return Lower(typed); }, operation);
}

// An operator that needs no scratch memory is just a function of the step.
template <class Function>
CpuOperator MakeOperator(Function function) {
  struct Wrapper final : Operator {
    explicit Wrapper(Function body) : body(std::move(body)) {}
    void Run(const Step& step) const override { body(step); }
    Function body;
  };
  return std::make_unique<Wrapper>(std::move(function));
}

}  // namespace hearth
