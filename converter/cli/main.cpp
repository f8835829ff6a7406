#include <charconv>
#include <map>
#include <set>
#include <sstream>
#include <string>

#include "converter/adapter/convert_adapter.h"
#include "converter/adapter/peft_folder.h"
#include "converter/cli/operator_list.h"
#include "converter/cli/out_of_memory.h"
#include "converter/cli/progress_bar.h"
#include "converter/convert.h"
#include "converter/files/model_files.h"
#include "engine/base/command_line.h"

namespace hearth {
namespace {

using Pairs = std::vector<std::pair<std::string, std::string>>;

// "1,80,3000", where ? or -1 leaves a dimension open.
std::optional<Shape> ParseShape(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c == ',' || c == 'x' || c == '[' || c == ']'; },
      ' ');
  std::istringstream words(text);
  Shape shape;
  for (std::string word; words >> word;) {
    int64_t& size = shape.emplace_back(kOpenDimension);
    if (word == "?" || word == "-1") continue;
    if (std::from_chars(word.data(), word.data() + word.size(), size).ptr !=
            word.data() + word.size() ||
        size < 0) {
      return std::nullopt;
    }
  }
  return shape;
}

Status WriteReport(const Path& path, const Report& report) {
  HEARTH_TRY(RefuseToOverwriteInput(report.files, path));
  const std::string json = ReportJson(report);
  HEARTH_ASSIGN(AtomicFile file, AtomicFile::Create(path));
  HEARTH_TRY(file.Append(std::as_bytes(std::span(json))));
  return file.Commit();
}

// `base` is empty unless the source is an adapter.
Result<int> Run(ConvertOptions options, const std::string& base, const std::string& report_file,
                bool json) {
  ExitWhenOutOfMemory(std::vector<Path>{options.output.value_or(""), report_file});
  Report report;
  {
    ProgressBar bar;
    options.progress = [&](double fraction) { bar.Show(fraction); };
    report = base.empty() ? Convert(options) : ConvertAdapter(options.source, base, options.output);
  }
  for (const std::string& warning : report.warnings) {
    fmt::print(stderr, "hearth-convert: warning: {}\n", Printable(warning));
  }
  if (!report.problems.empty()) {
    fmt::print(stderr, "hearth-convert: {}\n",
               report.ok() ? "warning: the decoder stays on the generic path:"
                           : "the model cannot be converted:");
  }
  for (const Problem& problem : report.problems) fmt::print(stderr, "  {}\n", Describe(problem));
  if (json) {
    fmt::print("{}", ReportJson(report));
  } else if (report.ok() || report.verification || (!options.output && report.nodes > 0)) {
    fmt::print("{}", SummaryText(report));
  }
  if (!report_file.empty()) HEARTH_TRY(WriteReport(report_file, report));
  return report.ok() ? 0 : 1;
}

Result<int> Main(int argc, char** argv) {
  const std::map<std::string, Quantization> quantizations = {{"auto", Quantization::kAuto},
                                                             {"f32", Quantization::kF32},
                                                             {"q8", Quantization::kQ8},
                                                             {"q4", Quantization::kQ4}};
  const std::map<std::string, std::optional<Pooling>> poolings = {
      {"mean", Pooling::kMean},
      {"cls", Pooling::kFirst},
      {"lasttoken", Pooling::kLast},
      {"max", Pooling::kMax},
      {"mean_sqrt_len_tokens", Pooling::kMeanSqrt},
      {"weightedmean", Pooling::kWeightedMean},
      {"none", std::nullopt}};
  std::string source, output, base, report, samples, pooling, quantization = "auto",
                                                              calibration = "auto";
  std::vector<std::string> weights, libraries;
  Pairs bindings, shapes;
  VerifyOptions verify_options;
  bool check = false, lists_files = false, verify = false, json = false;
  ConvertOptions options;
  CLI::App app("Converts a model or an adapter into a Hearth package, or says why it cannot.",
               "hearth-convert");
  app.add_option("source", source,
                 "An .onnx file, or the folder of an export, a checkpoint or an adapter")
      ->required();
  app.add_option("-o,--output", output, "The package to write");
  auto* checks =
      app.add_flag("--check", check, "Only report; write no package, and need no weights");
  app.add_flag("--list-files", lists_files, "Only print which of a folder's graphs would be read");
  app.add_option("--quant", quantization,
                 "auto keeps quantized weights and gives a language model's float ones q8; f32 is "
                 "the precise mode")
      ->transform(CLI::IsMember(quantizations, CLI::ignore_case));
  app.add_option("--calibrate", calibration,
                 "For q4: auto runs text that the model samples itself, FILE your own, and none "
                 "skips it, as it does for q8 with --samples")
      ->type_name("auto|none|FILE");
  app.add_option("--variant", options.variant,
                 "Of a folder's files, take those with this word in their names: q4, fp16");
  app.add_option("--weights", weights,
                 "A .safetensors file, the index of several, or a folder of weights")
      ->allow_extra_args(false);
  AddPairs(app, "--bind", "NAME=TENSOR", bindings,
           "Take a weight from a tensor of another name; TENSOR.T transposes")
      ->allow_extra_args(false);
  AddPairs(app, "--input-shape", "NAME=1,80,3000", shapes, "Fix an input's open dimensions")
      ->allow_extra_args(false);
  app.add_option("--pooling", pooling,
                 "How an encoder's states become a text's vector; none keeps only the graphs")
      ->transform(CLI::IsMember(poolings, CLI::ignore_case));
  app.add_option("--max-tokens", options.embedding.max_tokens,
                 "The most tokens of a text that are embedded")
      ->check(CLI::Range(1, kMaxContextLength));
  app.add_flag_function(
      "--normalize,!--no-normalize",
      [&](int64_t count) { options.embedding.normalizes = count > 0; },
      "Whether a text's vector gets the length 1");
  app.add_option("--ops", libraries, "A library of custom operators")->allow_extra_args(false);
  app.add_flag("--verify", verify, "Compare the package with the original graph")->excludes(checks);
  app.add_option("--samples", samples,
                 "Verify on this folder's NAME.npy files, or on each folder in it. With --quant "
                 "q8, also calibrate convolutions on them")
      ->excludes(checks);
  app.add_option("--tolerance", verify_options.tolerance, "Verify to this relative error")
      ->check(CLI::NonNegativeNumber)
      ->excludes(checks);
  auto* adapts =
      app.add_option("--base", base, "For a LoRA adapter: the package of its base model");
  for (const char* flag : {"--list-files", "--quant", "--calibrate", "--variant", "--weights",
                           "--bind", "--input-shape", "--pooling", "--max-tokens", "--normalize",
                           "--ops", "--verify", "--samples", "--tolerance"})
    adapts->excludes(flag);
  app.add_option("--report", report, "Write the report to this JSON file");
  app.add_flag("--json", json, "Print the report as JSON");
  app.add_flag_callback(
      "--list-operators",
      [] {
        fmt::print("{}", OperatorList(OperatorSet()));
        throw CLI::Success();
      },
      "Print the operators that are implemented");
  app.callback([&] {
    if (!check && !lists_files && output.empty()) throw CLI::RequiredError("--output or --check");
    for (const auto& [flag, pairs] : {std::pair("--bind", &bindings), {"--input-shape", &shapes}}) {
      std::set<std::string> names;
      for (const auto& [name, value] : *pairs) {
        if (!names.insert(name).second) throw CLI::ValidationError(flag, name + " is given twice");
      }
    }
    for (const auto& [name, text] : shapes) {
      const std::optional<Shape> shape = ParseShape(text);
      if (!shape) throw CLI::ValidationError("--input-shape", text + " is not a list of sizes");
      options.input_shapes[name] = *shape;
    }
  });
  app.footer(
      "Examples:\n  hearth-convert qwen3-onnx/ -o qwen3.hearth --quant q4\n  hearth-convert "
      "model.onnx --check");
  if (const auto status = Parse(app, argc, argv)) return *status;

  if (lists_files) {
    HEARTH_ASSIGN(const ModelFiles files, FindModelFiles(source, options.variant, {}));
    for (const Path& graph : files.graphs) fmt::print("{}\n", graph.string());
    return 0;
  }
  if (std::error_code ignored;
      base.empty() && IsPeftFolder(source) && !exists(Path(source) / "config.json", ignored)) {
    return Fail(ErrorCode::kInvalidArgument,
                "{} holds an adapter; name its base model's package with --base", source);
  }
  options.source = source;
  if (!check) options.output = output;
  options.weights = {{weights.begin(), weights.end()}, {bindings.begin(), bindings.end()}};
  options.quantization = quantizations.at(quantization);
  const std::string choice = CLI::ignore_case(calibration);
  options.calibrates = choice != "none";
  if (options.calibrates && choice != "auto") options.calibration_text = calibration;
  options.embedding.may_be_graph = !std::filesystem::is_directory(options.source);
  if (!pooling.empty()) {
    options.embedding.pooling = poolings.at(pooling);
    options.embedding.graph_only = !options.embedding.pooling;
  }
  options.operator_libraries.assign(libraries.begin(), libraries.end());
  if (!samples.empty()) verify_options.samples = samples;
  if (verify || verify_options.samples || verify_options.tolerance) options.verify = verify_options;
  return Run(std::move(options), base, report, json);
}

}  // namespace
}  // namespace hearth

int main(int argc, char** argv) {
  return hearth::RunProgram("hearth-convert", [&] { return hearth::Main(argc, argv); });
}
