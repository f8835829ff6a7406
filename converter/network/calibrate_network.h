// Quantizes a float network's 2-D convolutions to 8 bits, from the ranges that its values have on
// the user's samples.
#pragma once

#include <functional>

#include "converter/network/conv_weights.h"
#include "engine/generic/ops/operator_set.h"
#include "engine/tensor/named_tensor.h"

namespace hearth {

struct NetworkCalibration {
  size_t samples;
  std::function<Result<std::vector<NamedTensor>>(const Graph&, size_t sample)> read_sample;
  // The relative error that the outputs may have on a sample. The convolutions that add the most
  // error stay float until the others are within it.
  double allowed_error;

  // The results. No convolutions means that the graph had none to quantize.
  int convolutions = 0;
  std::vector<std::string> kept_float;
};

// Leaves the graph in QDQ form, for CompileNetwork, which is to get the same `cache`.
Status CalibrateNetwork(Graph& graph, const OperatorSet& operators, const OpContext& context,
                        WeightCache& cache, NetworkCalibration& calibration);

}  // namespace hearth
