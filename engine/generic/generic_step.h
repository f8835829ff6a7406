// One step of a decoder on the generic path. Each input is filled according to its role.
#pragma once

#include <span>
#include <vector>

#include "engine/base/token.h"
#include "engine/generic/generic_program.h"

namespace hearth {

struct GenericStep {
  Tensor logits;  // Floats: a row for each token, or only for the last.
  std::vector<Tensor> states;
};

// `states` are the decoder's states after the first `past` tokens. If there are none, the step
// starts from empty or zeroed states.
Result<GenericStep> RunGenericStep(const GenericProgram& program, const OpContext& context,
                                   std::span<const TokenId> tokens, int64_t past,
                                   std::span<const Tensor> states);

// Whether the program's token input has a fixed length of one.
bool TakesOneToken(const GenericProgram& program);

}  // namespace hearth
