// Rules for the operators that multiply by a constant matrix or look rows up in one. They read the
// matrix, however it is stored, and leave the rewriting to their caller.
#pragma once

#include <functional>
#include <vector>

#include "converter/graph/rewriter.h"

namespace hearth {

using MatrixRewrite = std::function<Status(Rewriter&, Matrix)>;

// The index of MatMulNBits' bias input.
inline constexpr size_t kProductBias = 5;

// Whether a node's explicit accuracy_level forbids 8-bit activations. Only level 4 allows them.
inline bool NeedsFloatActivations(const Node& node) { return node.Int("accuracy_level", 4) != 4; }

// `x` is the pattern that a product's first input must match.
std::vector<Rule> RulesForProducts(const Pattern& x, const MatrixRewrite& rewrite);
Rule RuleForGemm(const MatrixRewrite& rewrite);
std::vector<Rule> RulesForTables(const MatrixRewrite& rewrite);

}  // namespace hearth
