// One run of a decoder on the generic path, fed as the roles of its ports say.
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

// `states` are those after the `past` tokens. Without any, it starts from empty ones, or zeros.
Result<GenericStep> RunGenericStep(const GenericProgram& program, const OpContext& context,
                                   std::span<const TokenId> tokens, int64_t past,
                                   std::span<const Tensor> states);

// Whether the length of its input of tokens is fixed, at one.
bool TakesOneToken(const GenericProgram& program);

}  // namespace hearth
