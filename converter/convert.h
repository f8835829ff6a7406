// ONNX in, package out.
//
//   HEARTH_ASSIGN(const Conversion done, Convert({.source = "model.onnx", .output = "m.hearth"}));
//
// Blocks, and uses every CPU. Converting twice gives the same bytes.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "converter/quantize/formats.h"
#include "engine/base/file.h"
#include "engine/base/result.h"

namespace hearth {

struct ConvertOptions {
  Path source;  // An ONNX file or an export's folder.
  Path output;
  std::optional<Path> weights;
  Quantization quantization = Quantization::kAuto;
  std::function<void(double fraction)> progress;  // May be empty.
};

struct Conversion {
  std::vector<std::string> warnings;
};

Result<Conversion> Convert(const ConvertOptions& options);

}  // namespace hearth
