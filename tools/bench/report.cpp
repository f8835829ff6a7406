#include "tools/bench/report.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace hearth {
namespace {

std::string Line(const std::string& name, const Spread& spread, std::string_view unit) {
  if (spread.highest == 0) return "";
  return fmt::format("{:<28}{:>9.1f} {:<9} ({:.1f} to {:.1f})\n", name, spread.median, unit,
                     spread.lowest, spread.highest);
}

std::string ProfileTable(std::string_view phase, const Profile& profile) {
  const auto ranked = Ranked(profile);
  double total = 0;
  for (const auto& [label, seconds] : ranked) total += seconds;
  if (total == 0) return "";
  std::string text = fmt::format("\n{:<28}{:>9} {:>7}\n", phase, "ms a run", "share");
  for (const auto& [label, seconds] : ranked) {
    text +=
        fmt::format("  {:<26}{:>9.2f} {:>6.1f}%\n", label, seconds * 1e3, 100 * seconds / total);
  }
  return text;
}

std::string DeviceLine(const BenchReport& report) {
  if (!report.gpu_step) return "";
  return fmt::format("on {}: a token takes {} dispatches, sends {} bytes and gets up to {} back\n",
                     report.device, report.gpu_step->dispatches, report.gpu_step->upload_bytes,
                     report.gpu_step->download_bytes);
}

}  // namespace

std::vector<std::pair<std::string, double>> Ranked(const Profile& profile) {
  std::vector<std::pair<std::string, double>> ranked(profile.seconds_by_operator.begin(),
                                                     profile.seconds_by_operator.end());
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  return ranked;
}

std::string SummaryText(const BenchReport& report) {
  const Throughput& result = report.throughput;
  const Workload& workload = result.workload;
  return fmt::format("{}: {}, {} KV, {} kernels, threads {}, streams {}, depth {}, median of {}\n",
                     report.package, report.model.quantization, Name(report.kv_type),
                     report.kernel_set, report.threads, workload.streams, workload.depth,
                     report.runs) +
         DeviceLine(report) + Line("load", report.startup.load_ms, "ms") +
         Line("load and first token", report.startup.first_token_ms, "ms") +
         Line(fmt::format("prefill of {}", workload.prompt_tokens), result.prefill, "tokens/s") +
         Line(fmt::format("decode of {}", workload.new_tokens), result.decode, "tokens/s") +
         Line("private memory, less KV", result.private_mb, "MB") +
         fmt::format("{:<28}{:>9.1f} MB\n", "KV cache", result.kv_mb);
}

std::string ProfileText(const BenchReport& report) {
  return ProfileTable("prefill", report.throughput.prefill_profile) +
         ProfileTable("decode", report.throughput.decode_profile);
}

std::string ReportJson(const BenchReport& report) {
  const Throughput& result = report.throughput;
  nlohmann::ordered_json json = {{"package", report.package},
                                 {"quantization", report.model.quantization},
                                 {"device", report.device},
                                 {"kernel_set", report.kernel_set},
                                 {"kv_type", std::string(Name(report.kv_type))},
                                 {"threads", report.threads},
                                 {"runs", report.runs},
                                 {"prompt_tokens", result.workload.prompt_tokens},
                                 {"new_tokens", result.workload.new_tokens},
                                 {"depth", result.workload.depth},
                                 {"streams", result.workload.streams},
                                 {"kv_mb", result.kv_mb}};
  if (const auto& step = report.gpu_step) {
    json["gpu_step"] = {{"dispatches", step->dispatches},
                        {"upload_bytes", step->upload_bytes},
                        {"download_bytes", step->download_bytes}};
  }
  const std::pair<const char*, Spread> figures[] = {
      {"load_ms", report.startup.load_ms},
      {"first_token_ms", report.startup.first_token_ms},
      {"prefill_tokens_per_second", result.prefill},
      {"decode_tokens_per_second", result.decode},
      {"private_mb", result.private_mb}};
  for (const auto& [name, spread] : figures) json[name] = spread.median;
  for (const auto& [name, spread] : figures) json["spread"][name] = {spread.lowest, spread.highest};
  for (const auto& [phase, profile] : {std::pair{"prefill", &result.prefill_profile},
                                       std::pair{"decode", &result.decode_profile}}) {
    for (const auto& [label, seconds] : Ranked(*profile)) {
      json["profile_ms"][phase][label] = seconds * 1e3;
    }
  }
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace hearth
