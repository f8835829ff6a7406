#include <algorithm>
#include <cstdio>

#include "engine/base/command_line.h"
#include "engine/base/machine.h"
#include "engine/fused/vulkan/step_summary.h"
#include "engine/tasks/place/tool_device.h"
#include "tools/bench/graph.h"
#include "tools/bench/logits.h"
#include "tools/bench/read_ceiling.h"
#include "tools/bench/report.h"

namespace hearth {
namespace {

constexpr int kMaxStreams = 256;

struct Arguments {
  BenchSetup setup;
  Workload workload;
  bool default_lengths = true;
  bool json = false;
  bool read_ceiling = false;
  std::string html;
  std::string logits;
  std::string graph;
  std::optional<DeviceChoice> device;
};

Status Sweep(BenchSetup setup, BenchReport& report) {
  setup.profile = false;
  const Workload base = report.throughput.workload;
  for (const int depth : {0, 256, 512, 1024, 2048}) {
    if (depth + std::max(base.prompt_tokens, base.new_tokens) >= report.model.context_length) break;
    HEARTH_ASSIGN(report.by_depth.emplace_back(),
                  MeasureThroughput(setup, {base.prompt_tokens, base.new_tokens, depth, 1}));
  }
  for (const int streams : {1, 2, 4, 8}) {
    HEARTH_ASSIGN(report.by_streams.emplace_back(),
                  MeasureThroughput(setup, {0, base.new_tokens, 0, streams}));
  }
  return {};
}

Result<ModelInfo> ReadInfo(const Path& package) {
  HEARTH_ASSIGN(const auto model, Model::Load(package));
  HEARTH_TRY(model->CheckDoes(Task::kGenerate));
  return model->info();
}

// The result's context is gone, since each measurement loads the package anew.
Result<ToolDevice> ChooseDevice(const Arguments& arguments, std::optional<gpu::StepSummary>& step) {
  const BenchSetup& setup = arguments.setup;
  const DeviceChoice choice = arguments.device.value_or(DeviceChoice::kCpu);
  if (choice == DeviceChoice::kCpu) return ToolDevice();
  HEARTH_REQUIRE(!setup.profile && arguments.html.empty() && !arguments.read_ceiling,
                 "--profile, --html and --read-ceiling need --device cpu");
  HEARTH_ASSIGN(const auto model, Model::Load(setup.package));
  HEARTH_ASSIGN(const KernelSet* kernels, FindKernelSet(setup.decoder.kernel_set));
  ThreadPool threads(setup.threads);
  HEARTH_ASSIGN(
      ToolDevice tool,
      ToolDevice::Choose(choice, model, {kernels, &threads, TensorMemory()}, setup.decoder));
  if (!tool.gpu) {
    fmt::print(stderr, "hearth bench: the model stays on the CPU: {}\n", Printable(tool.why));
    return ToolDevice{.why = tool.why};
  }
  tool.gpu.reset();
  if (model->fused() != nullptr) {
    HEARTH_ASSIGN(step, gpu::SummarizeStep(*model->fused(), model->info().kv_type, {1, 1}));
  }
  return tool;
}

Status Run(Arguments arguments) {
  BenchSetup& setup = arguments.setup;
  Workload& workload = arguments.workload;
  std::optional<gpu::StepSummary> gpu_step;
  HEARTH_ASSIGN(const ToolDevice device, ChooseDevice(arguments, gpu_step));
  setup.device = device.device.get();
  if (!arguments.graph.empty()) {
    return TimeGraph(setup, arguments.graph, workload.depth, arguments.json);
  }
  if (!arguments.logits.empty()) {
    return WriteLogits(setup, workload.streams, arguments.logits, stdout);
  }
  if (arguments.read_ceiling) {
    HEARTH_ASSIGN(const double speed, MeasureReadCeiling(setup));
    fmt::print(fmt::runtime(arguments.json ? "{{\"read_tokens_per_second\":{}}}\n"
                                           : "reading the weights allows {:.1f} tokens/s\n"),
               speed);
    return {};
  }
  HEARTH_ASSIGN(const ModelInfo info, ReadInfo(setup.package));
  HEARTH_ASSIGN(const auto kernel_set, ResolveKernelSet(setup.decoder.kernel_set));
  if (arguments.default_lengths) {
    const int room = std::max(1, info.context_length - workload.depth - 1);
    workload.prompt_tokens = std::min(workload.prompt_tokens, room);
    workload.new_tokens = std::min(workload.new_tokens, room);
  }
  BenchReport report{setup.package.string(),
                     info,
                     std::string(kernel_set),
                     setup.decoder.kv_type.value_or(info.kv_type),
                     setup.threads,
                     setup.runs,
                     device.name,
                     gpu_step};
  // Opened first, so that a bad path does not cost minutes of measuring.
  std::optional<AtomicFile> page;
  if (!arguments.html.empty()) {
    HEARTH_ASSIGN(AtomicFile file, AtomicFile::Create(arguments.html));
    page.emplace(std::move(file));
    setup.profile = true;
  }
  HEARTH_ASSIGN(report.startup, MeasureStartup(setup));
  if (workload.prompt_tokens + workload.new_tokens > 0) {
    HEARTH_ASSIGN(report.throughput, MeasureThroughput(setup, workload));
  }
  report.throughput.workload = workload;
  fmt::print("{}", arguments.json ? ReportJson(report) : SummaryText(report) + ProfileText(report));
  if (!page) return {};
  std::fflush(stdout);
  HEARTH_TRY(Sweep(setup, report));
  const std::string html = ReportHtml(report);
  HEARTH_TRY(page->Append(std::as_bytes(std::span(html))));
  return page->Commit();
}

Result<int> Main(int argc, char** argv) {
  Arguments arguments;
  BenchSetup& setup = arguments.setup;
  setup.threads = DefaultThreads();
  Workload& workload = arguments.workload;
  std::string package;
  CLI::App app("Measures a package in this process, without the daemon.", "hearth bench");
  const auto number = [&](const char* name, int& value, int least, int most, const char* help) {
    return app.add_option(name, value, help)->check(CLI::Range(least, most))->capture_default_str();
  };
  constexpr int kMaxTokens = 1 << 20;
  app.add_option("package", package, "A .hearth file")->required();
  const auto* prompt =
      number("--prompt-tokens", workload.prompt_tokens, 0, kMaxTokens, "Tokens to prefill");
  const auto* fresh =
      number("--new-tokens", workload.new_tokens, 0, kMaxTokens, "Tokens to decode");
  number("--depth", workload.depth, 0, kMaxTokens, "Tokens already cached when timing starts");
  number("--streams", workload.streams, 1, kMaxStreams, "Sequences that run together");
  number("--threads", setup.threads, 1, kMaxThreads, "Threads that compute");
  number("--runs", setup.runs, 1, 1000, "Timed runs");
  number("--warmups", setup.warmups, 0, 1000, "Untimed runs before them");
  number("--step-rows", setup.decoder.step_rows, 1, 4096, "The most tokens in one step");
  AddChoice(app, "--kv-type", kKvTypeNames, setup.decoder.kv_type, "Instead of the package's");
  AddChoice(app, "--device", kDeviceChoiceNames, arguments.device, "Default: cpu");
  app.add_option("--kernel-set", setup.decoder.kernel_set, "Instead of the best for this CPU");
  app.add_option("--graph", arguments.graph, "Time only this graph, on made-up inputs");
  app.add_flag("--read-ceiling", arguments.read_ceiling,
               "Time only the reading of a token's weights, which limits decode");
  app.add_flag("--profile", setup.profile, "Also give the time by operator");
  app.add_flag("--json", arguments.json, "Print one JSON value");
  app.add_option("--html", arguments.html, "Also sweep depth and streams, and write this page");
  app.add_option("--logits", arguments.logits,
                 "Time nothing: for each line of ids in this file, print raw float32 logits");
  app.footer("Example:\n  hearth bench chat.hearth --depth 2048 --profile");
  if (const auto status = Parse(app, argc, argv)) return *status;
  setup.package = package;
  arguments.default_lengths = prompt->count() + fresh->count() == 0;
  HEARTH_TRY(Run(std::move(arguments)));
  return 0;
}

}  // namespace
}  // namespace hearth

int main(int argc, char** argv) {
  return hearth::RunProgram("hearth bench", [&] { return hearth::Main(argc, argv); });
}
