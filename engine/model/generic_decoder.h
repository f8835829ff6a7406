// The Decoder for a language model that could not be lifted. It runs the graph for each sequence in
// turn, and copies the states from and to its KvSequence.
#pragma once

#include "engine/generic/ops/op_call.h"
#include "engine/model/model.h"

namespace hearth {

std::unique_ptr<Decoder> CreateGenericDecoder(std::shared_ptr<const Model> model, OpContext context,
                                              int step_rows);

}  // namespace hearth
