#pragma once

#include <string>

#include "engine/generic/ops/operator_set.h"

namespace hearth {

// A Markdown table of the ONNX operators that can be converted. docs/operators.md holds it.
std::string OperatorList(const OperatorSet& operators);

}  // namespace hearth
