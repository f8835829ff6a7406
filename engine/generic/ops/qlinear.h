// The operators of QOperator files. Each is a float operator between DequantizeLinear and
// QuantizeLinear. The engine computes them so, and the converter rewrites them so, which lets both
// forms of a quantized file take one way to the integer kernels.
#pragma once

#include <optional>
#include <vector>

#include "engine/package/node_info.h"

namespace hearth {

// Numbers are positions among the quantized node's inputs.
struct QLinearForm {
  struct Operand {
    size_t input;
    // Whether its scale and zero point follow it. Otherwise it is passed on as it is.
    bool is_quantized = true;
    int axis = 0;  // Of a scale that is a vector.
  };

  NodeInfo floats;  // The float operator, with its attributes and opset.
  std::vector<Operand> operands;
  // An int32 bias, whose scale is `bias_factor` times the product of both operands' scales.
  std::optional<size_t> bias;
  float bias_factor = 1;
  // The output's scale, which its zero point follows. If that input is omitted, the output is
  // not quantized.
  size_t output_scale;
  // Whether the first operand and the output have their channels last.
  bool channels_last = false;
};

// Unset for any other operator.
std::optional<QLinearForm> QLinearFormOf(const NodeInfo& node);

}  // namespace hearth
