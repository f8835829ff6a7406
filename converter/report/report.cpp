#include "converter/report/report.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "converter/network/node_kinds.h"
#include "engine/base/log.h"
#include "engine/generic/ops/network_ops.h"
#include "engine/generic/ops/op_tables.h"

namespace hearth {
namespace {

int UnsupportedNodes(const Report& report) {
  std::set<int> origins;
  for (const Problem& problem : report.problems) {
    if (problem.stage == stage::kOperator || problem.stage == stage::kShapes)
      origins.insert(problem.origin);
  }
  origins.erase(kNone);
  return static_cast<int>(origins.size());
}

bool IsFused(const Graph& graph, const Node& node) {
  if (node.Output(0) != kNone && graph.values[node.outputs[0]].rows) return true;
  if (node.source_op == "Loop" || node.source_op == "Scan") return false;
  if (IsBranching(node.op) || node.op == "Identity" || node.op == "Cast") return false;
  return node.op.starts_with("hearth.") || !node.op.ends_with(node.source_op);
}

bool IsIntegerProduct(const Graph& graph, const Node& node) {
  return node.op == op::kIntegerConv || node.op == op::kIntegerDense ||
         (node.op == op::kDense && graph.values[node.inputs[1]].format);
}

// Moving floats, or converting between floats and codes, does not count.
bool ComputesFloats(const Graph& graph, const Node& node) {
  constexpr std::string_view kOthers[] = {op::kChannelsFirst, op::kChannelsLast, "Concat", "Pad",
                                          "Shape"};
  return node.Input(0) != kNone && IsFloat(graph.values[node.inputs[0]].type) &&
         !IsIntegerProduct(graph, node) && !node.op.ends_with("QuantizeLinear") &&
         !MovesElements(node) && std::ranges::count(kOthers, node.op) == 0;
}

// Only for a network that has a convolution or product of codes.
std::optional<std::pair<int, std::vector<std::string>>> IntegerProductsAndFloatNodes(
    const Report& report) {
  bool has_codes = report.network.has_value();
  std::pair<int, std::vector<std::string>> found;
  for (const Part& part : report.parts) {
    has_codes = has_codes || part.operators.contains("IntegerConv") ||
                part.operators.contains("IntegerDense");
    found.first += part.integer_products;
    std::ranges::copy(part.float_nodes, std::back_inserter(found.second));
  }
  return has_codes ? std::optional(found) : std::nullopt;
}

std::string NamesText(const std::vector<std::string>& names) {
  constexpr size_t kMostNames = 8;
  std::string text;
  for (size_t at = 0; at < std::min(names.size(), kMostNames); ++at)
    text += (at > 0 ? ", " : "") + names[at];
  if (names.size() > kMostNames) text += fmt::format(" and {} more", names.size() - kMostNames);
  return names.empty() ? "no node" : text;
}

uint64_t CrossingBytes(const Report& report) {
  uint64_t bytes = 0;
  for (const Part& part : report.parts) bytes += part.crossing_bytes;
  return bytes;
}

std::string SizeText(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (bytes < 1000) return fmt::format("{} bytes", bytes);
  return size < 1e6 ? fmt::format("{:.1f} kB", size / 1e3) : fmt::format("{:.1f} MB", size / 1e6);
}

std::string PartsText(const Report& report, bool fused) {
  std::map<std::string, int> operators;
  int parts = 0;
  for (const Part& part : report.parts) {
    if (part.fused != fused) continue;
    ++parts;
    for (const auto& [op, count] : part.operators) operators[op] += count;
  }
  std::string list;
  for (const auto& [op, count] : operators)
    list += fmt::format("{}{} {}", list.empty() ? "" : ", ", count, op);
  return parts == 0 ? "nothing" : fmt::format("{} part{}: {}", parts, parts == 1 ? "" : "s", list);
}

std::string TaskText(const Report& report, Task task) {
  switch (task) {
    case Task::kGenerate:
      return report.takes_pictures ? "text from text and pictures" : "text from text";
    case Task::kEmbed:
      return fmt::format("embeddings of {} values, from up to {} tokens", report.embedding_width,
                         report.context_length);
    case Task::kRerank:
      return fmt::format("reranking, of pairs of up to {} tokens", report.context_length);
    case Task::kTranscribe: return "speech to text";
    case Task::kSpeak: return "text to speech";
  }
  return "";
}

std::vector<std::string_view> TaskNames(const Report& report) {
  std::vector<std::string_view> names;
  names.reserve(report.tasks.size());
  for (const Task task : report.tasks) names.push_back(Name(task));
  return names;
}

std::string TrafficText(const GpuTraffic& traffic) {
  return fmt::format("{} up and {} down", SizeText(traffic.upload_bytes),
                     SizeText(traffic.download_bytes));
}

std::vector<std::string> GpuLines(const GpuReport& gpu) {
  if (!gpu.why_not.empty()) return {"nothing, because " + gpu.why_not};
  std::vector<std::string> lines = {
      fmt::format("the decoder: {} dispatches, {} for a token, at most", gpu.dispatches,
                  TrafficText(gpu.step))};
  if (!gpu.encoder) return lines;
  const GpuEncoderReport& encoder = *gpu.encoder;
  if (gpu.takes_cross_kv) {
    lines.push_back(fmt::format("the cross-attention KV: {} up for {}",
                                SizeText(encoder.output_bytes), encoder.run));
  }
  lines.push_back(fmt::format(
      "{} products and {} attentions of the encoder: {} for {}; {} nodes stay on the CPU",
      encoder.products, encoder.attentions, TrafficText(encoder.traffic), encoder.run,
      encoder.cpu_nodes));
  if (encoder.undecided_nodes > 0)
    lines.back() += fmt::format(", and {} depend on the data", encoder.undecided_nodes);
  return lines;
}

nlohmann::ordered_json GpuJson(const GpuReport& gpu) {
  nlohmann::ordered_json json = {{"why_not", gpu.why_not}};
  if (!gpu.why_not.empty()) return json;
  json["decoder"] = {{"dispatches", gpu.dispatches},
                     {"upload_bytes", gpu.step.upload_bytes},
                     {"download_bytes", gpu.step.download_bytes}};
  if (!gpu.encoder) return json;
  const GpuEncoderReport& encoder = *gpu.encoder;
  if (gpu.takes_cross_kv) json["cross_kv"] = {{"upload_bytes", encoder.output_bytes}};
  json["encoder"] = {{"run", encoder.run},
                     {"products", encoder.products},
                     {"attentions", encoder.attentions},
                     {"cpu_nodes", encoder.cpu_nodes},
                     {"undecided_nodes", encoder.undecided_nodes},
                     {"upload_bytes", encoder.traffic.upload_bytes},
                     {"download_bytes", encoder.traffic.download_bytes}};
  return json;
}

}  // namespace

double Report::supported_percent() const {
  if (nodes == 0) return ok() ? 100 : 0;
  // Rounded down, so that only a graph that runs shows 100.
  return std::floor(1e4 * (nodes - UnsupportedNodes(*this)) / nodes) / 100;
}

std::vector<Part> FindParts(const Graph& graph) {
  const std::vector<bool> live = LiveNodes(graph);
  const std::vector<const Node*> producers = Producers(graph);
  std::set<ValueId> crossed;
  std::vector<Part> parts;
  for (size_t index = 0; index < live.size(); ++index) {
    if (!live[index]) continue;
    const Node& node = graph.nodes[index];
    const bool fused = IsFused(graph, node);
    if (parts.empty() || parts.back().fused != fused) parts.push_back({fused});
    Part& part = parts.back();
    part.nodes.push_back(node.name);
    if (IsIntegerProduct(graph, node)) ++part.integer_products;
    if (ComputesFloats(graph, node)) part.float_nodes.push_back(node.name);
    ++part.operators[fused ? node.op.substr(node.op.rfind('.') + 1) : node.source_op];
    for (const ValueId id : node.inputs) {
      if (id == kNone || producers[id] == nullptr || IsFused(graph, *producers[id]) == fused)
        continue;
      const Value& value = graph.values[id];
      if (!value.shape || !crossed.insert(id).second) continue;
      part.crossing_bytes += StorageBytes(HeldAs(value.type), *value.shape).value_or(0);
    }
  }
  return parts;
}

std::string Describe(const Problem& problem) {
  if (problem.op_type.empty()) return Printable(problem.reason);
  return Printable(fmt::format("node {} ({}): {} [{}]", problem.node, problem.op_type,
                               problem.reason, problem.stage));
}

std::string SummaryText(const Report& report) {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& value) {
    text += fmt::format("{:<11}{}\n", label, Printable(value));
  };
  if (!report.base_hash.empty()) {
    line("Adapter", fmt::format("of {} linear layers", report.adapted_layers));
    line("Base", report.base_hash);
    line("Package", SizeText(report.package_bytes));
    return text;
  }
  line("Supported", fmt::format("{}% of {} nodes", report.supported_percent(), report.nodes));
  for (const auto& [name, type] : report.inputs) line("Input", fmt::format("{}: {}", name, type));
  if (report.package_bytes == 0) return text;
  for (const std::string& name : report.graphs) line("Graph", name);
  for (const Task task : report.tasks) line("Task", TaskText(report, task));
  if (report.tasks.empty()) line("Task", "none, because " + report.why_no_task);
  const std::string path = report.fused ? "fused" : "generic";
  line("Path", report.Does(Task::kGenerate) || report.Does(Task::kTranscribe)
                   ? fmt::format("{}, with a context of {} tokens", path, report.context_length)
                   : path);
  line("Fused", PartsText(report, true));
  line("Generic", PartsText(report, false));
  if (report.parts.size() > 1)
    line("Crossing", SizeText(CrossingBytes(report)) + " between the two");
  if (report.gpu) {
    for (const std::string& part : GpuLines(*report.gpu)) line("GPU", part);
  }
  line("Package", SizeText(report.package_bytes));
  if (report.kv_bytes_per_token > 0)
    line("KV cache", SizeText(report.kv_bytes_per_token) + " a token");
  if (report.state_bytes > 0) line("State", SizeText(report.state_bytes) + " a sequence");
  std::map<std::string, std::vector<std::string_view>> widened;
  for (const auto& [name, from, to] : report.widened) {
    widened[fmt::format("from {} to {}", from, to)].push_back(name);
  }
  for (const auto& [change, names] : widened) {
    line(
        "Widened",
        fmt::format("{}{}, {}", names[0],
                    names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "", change));
  }
  if (const auto& calibration = report.calibration) {
    const int given = calibration->given_tokens;
    line("Calibrated",
         fmt::format("on {}{} tokens that the model sampled; {} of the matrices got 8 bits",
                     given > 0 ? fmt::format("{} tokens of your text and ", given) : "",
                     calibration->tokens - given, calibration->eight_bit_matrices.size()));
    line("Loss",
         fmt::format("KL divergence {:.3g} from the model at 8 bits", calibration->kl_divergence));
  }
  if (const auto& network = report.network) {
    line("Calibrated",
         fmt::format("on {} samples; {} of {} convolutions stay float to limit the error",
                     network->samples, network->kept_float.size(), network->convolutions));
  }
  if (const auto integers = IntegerProductsAndFloatNodes(report)) {
    line("Integer", fmt::format("{} convolutions and products", integers->first));
    line("Float", NamesText(integers->second));
  }
  if (!report.verification) return text;
  for (const std::string& cause : report.verification->not_measured) {
    line("Error", "not measured: " + cause);
  }
  for (const OutputError& error : report.verification->outputs) {
    line("Error",
         fmt::format("{}: {:.3g} relative (the tolerance is {:g}), {:.3g} at most", error.output,
                     error.relative, report.verification->tolerance, error.largest));
  }
  return text;
}

std::string ReportJson(const Report& report) {
  using Json = nlohmann::ordered_json;
  Json json = {{"ok", report.ok()},
               {"path", report.fused ? "fused" : "generic"},
               {"tasks", TaskNames(report)},
               {"why_no_task", report.why_no_task},
               {"takes_pictures", report.takes_pictures},
               {"generates", report.Does(Task::kGenerate)},
               {"transcribes", report.Does(Task::kTranscribe)},
               {"embedding_width", report.embedding_width},
               {"base_hash", report.base_hash},
               {"graphs", report.graphs},
               {"context_length", report.context_length},
               {"supported_percent", report.supported_percent()},
               {"nodes", report.nodes},
               {"problems", Json::array()},
               {"warnings", report.warnings},
               {"inputs", Json::object()},
               {"package_bytes", report.package_bytes},
               {"kv_bytes_per_token", report.kv_bytes_per_token},
               {"state_bytes", report.state_bytes},
               {"crossing_bytes", CrossingBytes(report)},
               {"parts", Json::array()},
               {"widened", Json::array()}};
  for (const Problem& problem : report.problems) {
    json["problems"].push_back({{"node", problem.node},
                                {"op_type", problem.op_type},
                                {"stage", problem.stage},
                                {"reason", problem.reason}});
  }
  for (const auto& [name, type] : report.inputs) json["inputs"][name] = type;
  for (const Part& part : report.parts) {
    json["parts"].push_back({{"path", part.fused ? "fused" : "generic"},
                             {"nodes", part.nodes},
                             {"crossing_bytes", part.crossing_bytes}});
  }
  for (const auto& [name, from, to] : report.widened) {
    json["widened"].push_back({{"name", name}, {"from", from}, {"to", to}});
  }
  if (report.gpu) json["gpu"] = GpuJson(*report.gpu);
  if (const auto& calibration = report.calibration) {
    json["calibration"] = {{"tokens", calibration->tokens},
                           {"given_tokens", calibration->given_tokens},
                           {"eight_bit_matrices", calibration->eight_bit_matrices},
                           {"kl_divergence", calibration->kl_divergence}};
  }
  if (const auto& network = report.network) {
    json["calibration"] = {{"samples", network->samples},
                           {"convolutions", network->convolutions},
                           {"kept_float", network->kept_float}};
  }
  if (const auto integers = IntegerProductsAndFloatNodes(report)) {
    json["integer_products"] = integers->first;
    json["float_nodes"] = integers->second;
  }
  if (const auto& verification = report.verification) {
    Json& out = json["verification"] = {{"samples", verification->samples},
                                        {"tolerance", verification->tolerance},
                                        {"outputs", Json::object()},
                                        {"not_measured", verification->not_measured}};
    for (const OutputError& error : verification->outputs) {
      out["outputs"][error.output] = {{"relative_error", error.relative},
                                      {"largest_error", error.largest}};
    }
  }
  // A name in the file need not be UTF-8.
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace hearth
