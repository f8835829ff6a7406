// Formats a benchmark's results as text, JSON and HTML.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "engine/fused/vulkan/step_summary.h"
#include "tools/bench/measure.h"

namespace hearth {

struct BenchReport {
  std::string package;
  ModelInfo model;
  std::string kernel_set;
  KvType kv_type;
  int threads;
  int runs;
  std::string device;
  std::optional<gpu::StepSummary> gpu_step;
  Startup startup;
  Throughput throughput;
  std::vector<Throughput> by_depth;  // This and by_streams are measured only for the HTML report.
  std::vector<Throughput> by_streams;
};

// Operators and their seconds, longest first.
std::vector<std::pair<std::string, double>> Ranked(const Profile& profile);

// Returns one line that says what was measured, and then one line for each figure.
std::string SummaryText(const BenchReport& report);
std::string ProfileText(const BenchReport& report);
std::string ReportJson(const BenchReport& report);

// Self-contained: no script, font or image is fetched.
std::string ReportHtml(const BenchReport& report);

}  // namespace hearth
