// The rules that turn ONNX operators into operators on rows, and the helpers that they share.
#pragma once

#include <vector>

#include "converter/graph/rewriter.h"

namespace hearth {

std::vector<Rule> ProductRules();
std::vector<Rule> RowwiseRules();
std::vector<Rule> AttentionRules();

// The integer input of the graph that `id` is, after any casts and reshapes; else kNone.
ValueId IntegerInputBehind(const Rewriter& rewriter, ValueId id);

// The node's input of that index, which must be a constant of `size` floats along its last axis.
Result<ValueId> VectorAt(const Rewriter& rewriter, size_t input, int size);

// `x` plus the node's input of that index, a vector; or `x` itself if that input is left out.
Result<ValueId> AddBias(Rewriter& rewriter, ValueId x, size_t input);

ValueId EmitColumns(Rewriter& rewriter, ValueId x, int first, int count);

// `bias` may be kNone.
ValueId EmitNorm(Rewriter& rewriter, ValueId x, ValueId weight, ValueId bias, float epsilon,
                 bool centered);

// Refuses a node that has any input from `first` up to `end`.
Status RefuseInputs(const Rewriter& rewriter, size_t first, size_t end);

}  // namespace hearth
