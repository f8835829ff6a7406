// Runs a FusedProgram as a Decoder.
#pragma once

#include <memory>

#include "engine/fused/cpu/operators.h"
#include "engine/fused/cpu/profile.h"
#include "engine/fused/plan/fused_program.h"
#include "engine/state/decoder.h"
#include "engine/tensor/named_tensor.h"

namespace hearth {

// A program lowered to the CPU, and the memory that its steps use: the arenas, the operators'
// scratch memory, and the inputs of drafts.
class Workspace {
 public:
  static Result<Workspace> Allocate(const FusedProgram& program, const StepSetup& setup);

  // One for each instruction.
  std::span<const CpuOperator> operators() const { return operators_; }
  std::array<float*, kRowSets> arenas() const {
    return {reinterpret_cast<float*>(arenas_[0].data()),
            reinterpret_cast<float*>(arenas_[1].data())};
  }
  std::byte* scratch() const { return scratch_.data(); }
  float* draft_inputs() const { return reinterpret_cast<float*>(draft_inputs_.data()); }

 private:
  std::vector<CpuOperator> operators_;
  Buffer scratch_;
  Buffer draft_inputs_;
  std::array<Buffer, kRowSets> arenas_;
};

DecoderLimits LimitsOf(const FusedProgram& program, const StepSetup& setup);

// `program` must have passed CheckDecoder. `profile` and `observer` may be null.
Result<std::unique_ptr<Decoder>> CreateFusedDecoder(std::shared_ptr<const FusedProgram> program,
                                                    const StepSetup& setup,
                                                    Profile* profile = nullptr,
                                                    ValueObserver observer = nullptr);

}  // namespace hearth
