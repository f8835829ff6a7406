// What compiling a graph depends on besides the graph.
#pragma once

#include "converter/compile/embedding_options.h"
#include "converter/files/model_config.h"
#include "converter/network/calibrate_network.h"
#include "converter/quantize/formats.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {

struct CompileOptions {
  const OperatorSet& operators;
  const OpContext& context;
  Quantization quantization;
  bool needs_weights;  // False for --check, which reads no weights and writes no package.
  ModelConfig config;
  EmbeddingOptions embedding;
  NetworkCalibration* calibration = nullptr;  // Set for --quant q8 with --samples.
};

}  // namespace hearth
