// The activation functions that a recurrent layer's attributes name.
#pragma once

#include <optional>

#include "engine/generic/ops/tensor_math.h"

namespace hearth {

struct RecurrentFunction {
  double (*formula)(double x, double alpha, double beta);
  std::optional<Activation> kernel;  // Used instead of the formula, if set.
  float alpha = 0, beta = 0;

  Result<Tensor> Apply(const OpCall& call, const Tensor& x) const;
};

// The functions of each direction. `usual` names one direction's, with commas between them, for a
// node that names none.
Result<std::vector<std::vector<RecurrentFunction>>> ReadRecurrentFunctions(const NodeInfo& node,
                                                                           std::string_view usual,
                                                                           int directions);

}  // namespace hearth
