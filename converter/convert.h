// Converts an ONNX model, or a checkpoint, to a package.
//
//   const Report report = Convert({.source = "model.onnx", .output = "m.hearth"});
//   if (!report.ok()) { ... report.problems ... }
//
// Blocks, and uses every CPU. Converting twice on one kind of CPU gives the same bytes.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "converter/accuracy/verify.h"
#include "converter/compile/embedding_options.h"
#include "converter/onnx/weight_source.h"
#include "converter/quantize/formats.h"
#include "converter/report/report.h"

namespace hearth {

struct ConvertOptions {
  Path source;                 // An ONNX file, or the folder of an export or a checkpoint.
  std::string variant;         // Chooses among a folder's files, such as "q4".
  std::optional<Path> output;  // If unset, the model is only checked, and needs no weights.
  WeightOptions weights;
  Quantization quantization = Quantization::kAuto;
  bool calibrates = true;                // At q4, where the model can be calibrated.
  std::optional<Path> calibration_text;  // If unset, the model samples its own.
  EmbeddingOptions embedding;
  std::map<std::string, Shape> input_shapes;  // kOpenDimension leaves a dimension as it is.
  std::vector<Path> operator_libraries;
  std::optional<VerifyOptions> verify;
  std::function<void(double fraction)> progress;  // May be empty.
  // If its sample runs need more tensor memory than this, a package gets no measured error or known
  // answers.
  uint64_t answer_tensor_bytes = 512 << 20;
};

// Refuses an output that is one of `files`.
Status RefuseToOverwriteInput(std::span<const Path> files, const Path& output);

// The output file is written only if the report is ok.
Report Convert(const ConvertOptions& options);

}  // namespace hearth
