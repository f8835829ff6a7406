// Runs a Program.
#pragma once

#include <memory>

#include "engine/fused/cpu/fused_program.h"
#include "engine/fused/cpu/profile.h"
#include "engine/state/decoder.h"
#include "engine/tensor/named_tensor.h"

namespace hearth {

// The memory of a program's steps.
class Workspace {
 public:
  static Result<Workspace> Allocate(const FusedProgram& program, const StepSetup& setup);

  std::array<float*, kRowSets> arenas() const {
    return {reinterpret_cast<float*>(arenas_[0].data()),
            reinterpret_cast<float*>(arenas_[1].data())};
  }
  std::byte* scratch() const { return scratch_.data(); }

 private:
  Buffer scratch_;
  std::array<Buffer, kRowSets> arenas_;
};

// The program has passed CheckDecoder. The profile and the observer may be null.
Result<std::unique_ptr<Decoder>> CreateFusedDecoder(std::shared_ptr<const FusedProgram> program,
                                                    const StepSetup& setup,
                                                    Profile* profile = nullptr,
                                                    ValueObserver observer = nullptr);

}  // namespace hearth
