// What the converter says of a model: whether it can run, how, and if not, why.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "converter/graph/graph.h"
#include "converter/report/diagnostics.h"

namespace hearth {

// Nodes that run one after another, either all on Hearth's fused operators or all on ONNX's own.
struct Part {
  bool fused;
  std::vector<std::string> nodes;
  std::map<std::string, int> operators;
  // Of the values that it is the first to read from a part of the other kind, with sample inputs.
  uint64_t crossing_bytes = 0;
};

struct OutputError {
  std::string output;
  double largest = 0;
  double relative = 0;  // The error's root mean square over the original's.
};

struct Verification {
  int samples = 0;
  double tolerance = 0;
  std::vector<OutputError> outputs;       // The worst of the samples.
  std::vector<std::string> not_measured;  // Why, for each graph that was not.
};

// A matrix, or the KV cache, that has more bits than `--quant` gives it.
struct Widened {
  std::string name;
  std::string from;
  std::string to;
};

// Describes the result. No step of the conversion decides anything by its fields.
struct Report : Diagnostics {
  double supported_percent() const;

  bool fused = false;  // Whether attention was lifted.
  bool generates = false;
  bool transcribes = false;
  int embedding_width = 0;
  std::vector<std::string> graphs;  // Their names, if there are several.
  int nodes = 0;
  std::vector<std::pair<std::string, std::string>> inputs;  // Names, and types with shapes.
  std::vector<Part> parts;
  uint64_t package_bytes = 0;
  uint64_t kv_bytes_per_token = 0;
  int context_length = 0;
  std::optional<Verification> verification;
  std::vector<Widened> widened;
  std::vector<Path> files;  // That were read or written.
};

std::vector<Part> FindParts(const Graph& graph);

// "node NAME (OPERATOR): reason [stage]"
std::string Describe(const Problem& problem);

// All but the problems and the warnings.
std::string SummaryText(const Report& report);
std::string ReportJson(const Report& report);

}  // namespace hearth
