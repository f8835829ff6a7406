// Finds and reads the integers behind a product's constant operand.
#pragma once

#include "converter/network/conv_weights.h"
#include "engine/base/function_ref.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {

// Constant codes of at most 8 bits, with one scale and zero point, or with those of one axis.
struct QuantizedConstant {
  // From a DequantizeLinear of constants, and any transposes and reshapes after it.
  static std::optional<QuantizedConstant> Behind(const Graph& graph, ValueId id,
                                                 FunctionRef<const Node*(ValueId)> producer);

  // The outputs are along the first axis, or with `by_columns` along the second of two. Fails if
  // the weights of one output differ in their scales.
  Result<IntegerWeights> Read(const Graph& graph, bool by_columns, const OperatorSet& operators,
                              const OpContext& context) const;

  ValueId codes;
  ValueId scales = kNone, zeros = kNone;
  int64_t axis = 0;
  ValueId dequantized = kNone;
  std::vector<const Node*> views;  // From the last to the first.
};

}  // namespace hearth
