// The converter's report on a model: whether it can run, on which path, and if not, why.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "converter/graph/graph.h"
#include "converter/report/diagnostics.h"
#include "converter/report/gpu_report.h"
#include "engine/package/task_info.h"

namespace hearth {

// A run of consecutive nodes that are either all Hearth's fused operators or all ONNX's.
struct Part {
  bool fused;
  std::vector<std::string> nodes;
  std::map<std::string, int> operators;
  // The bytes, with sample inputs, of values that this part is the first to read from a part of the
  // other kind.
  uint64_t crossing_bytes = 0;
  // Of its nodes, how many multiply 8-bit codes, and which compute on floats.
  int integer_products = 0;
  std::vector<std::string> float_nodes;
};

struct OutputError {
  std::string output;
  double largest = 0;
  double relative = 0;  // The error's root mean square, divided by that of the source's output.
};

struct Verification {
  int samples = 0;
  double tolerance = 0;
  std::vector<OutputError> outputs;       // Each output's worst error over the samples.
  std::vector<std::string> not_measured;  // The reason, for each graph that was not measured.
};

// A matrix, or the KV cache, that is stored in more bits than `--quant` asked for.
struct Widened {
  std::string name;
  std::string from;
  std::string to;
};

struct CalibrationSummary {
  int tokens = 0;
  int given_tokens = 0;  // Those among `tokens` that are the user's. The model sampled the others.
  std::vector<std::string> eight_bit_matrices;
  double kl_divergence = 0;  // The package's from the 8-bit model, as a mean over the tokens.
};

struct NetworkSummary {
  int samples = 0;
  int convolutions = 0;
  std::vector<std::string> kept_float;  // The convolutions that would add too much error.
};

// Describes the result. No step of the conversion decides anything by its fields.
struct Report : Diagnostics {
  double supported_percent() const;
  bool Does(Task task) const { return std::ranges::count(tasks, task) > 0; }

  bool fused = false;  // Whether attention was lifted.
  std::vector<Task> tasks;
  std::string why_no_task;
  bool takes_pictures = false;
  int embedding_width = 0;
  // For an adapter: its base's content hash, and how many linear layers it changes.
  std::string base_hash;
  int adapted_layers = 0;
  std::vector<std::string> graphs;  // The graphs' names, if there are several.
  int nodes = 0;
  std::vector<std::pair<std::string, std::string>> inputs;  // Names, and types with shapes.
  std::vector<Part> parts;
  uint64_t package_bytes = 0;
  uint64_t kv_bytes_per_token = 0;
  uint64_t state_bytes = 0;  // Of one sequence's state of fixed size.
  int context_length = 0;
  std::optional<Verification> verification;
  std::vector<Widened> widened;
  std::optional<CalibrationSummary> calibration;
  std::optional<NetworkSummary> network;  // Set if convolutions were calibrated.
  std::optional<GpuReport> gpu;           // Set once the package is final.
  std::vector<Path> files;                // The files that were read or written.
};

std::vector<Part> FindParts(const Graph& graph);

// "node NAME (OPERATOR): reason [stage]"
std::string Describe(const Problem& problem);

// The report as text, without the problems and the warnings.
std::string SummaryText(const Report& report);
std::string ReportJson(const Report& report);

}  // namespace hearth
