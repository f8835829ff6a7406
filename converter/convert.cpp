#include "converter/convert.h"

#include <algorithm>
#include <cmath>

#include "converter/accuracy/measurement.h"
#include "converter/calibrate/calibration.h"
#include "converter/checkpoint/import_checkpoint.h"
#include "converter/files/model_files.h"
#include "converter/onnx/import.h"
#include "converter/passes/passes.h"
#include "converter/tasks/gpu_parts.h"
#include "converter/tasks/plan_graphs.h"
#include "engine/base/machine.h"
#include "engine/base/thread_pool.h"
#include "engine/generic/generic_run.h"
#include "engine/kernels/kernel_set.h"
#include "engine/package/package_writer.h"
#include "engine/tasks/check/known_answers.h"

namespace hearth {
namespace {

// False if the graph has no such input.
Result<bool> FixInputShape(Graph& graph, const std::string& name, Shape shape) {
  const auto found = std::find_if(graph.inputs.begin(), graph.inputs.end(),
                                  [&](ValueId id) { return graph.values[id].name == name; });
  if (found == graph.inputs.end()) return false;
  Value& input = graph.values[*found];
  const Shape declared = input.shape.value_or(shape);
  bool fits = declared.size() == shape.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    if (shape[axis] == kOpenDimension) shape[axis] = declared[axis];
    fits = declared[axis] == kOpenDimension || declared[axis] == shape[axis];
  }
  HEARTH_REQUIRE(fits, "--input-shape {} does not fit input {}, which is {}", Describe(shape), name,
                 Describe(ValueInfo{input.type, input.shape}));
  for (const ValueId id : graph.inputs) {
    Value& other = graph.values[id];
    for (size_t axis = 0; axis < other.axis_names.size(); ++axis) {
      const auto same =
          std::find(input.axis_names.begin(), input.axis_names.end(), other.axis_names[axis]);
      if (same == input.axis_names.end() || same->empty() || (*other.shape)[axis] != kOpenDimension)
        continue;
      (*other.shape)[axis] = shape[same - input.axis_names.begin()];
    }
  }
  input.shape = std::move(shape);
  return true;
}

// The names of the constants that an output depends on. The graphs have no dead nodes.
std::set<std::string> ReadWeights(std::span<const NamedGraph> sources) {
  std::set<std::string> names;
  for (const NamedGraph& source : sources) {
    const auto add = [&](std::span<const ValueId> ids) {
      for (const ValueId id : ids) {
        if (id != kNone && source.graph.values[id].constant)
          names.insert(source.graph.values[id].name);
      }
    };
    for (const Node& node : source.graph.nodes) add(node.inputs);
    add(source.graph.outputs);
  }
  return names;
}

class Conversion {
 public:
  explicit Conversion(const ConvertOptions& options) : options_(options) {}

  Report Run() {
    const std::pair<std::string_view, Status (Conversion::*)()> steps[] = {
        {stage::kImport, &Conversion::Import},        {stage::kPackage, &Conversion::Plan},
        {stage::kPackage, &Conversion::Calibrate},    {stage::kVerify, &Conversion::RunSource},
        {stage::kPackage, &Conversion::Write},        {stage::kVerify, &Conversion::Measure},
        {stage::kVerify, &Conversion::MeasureLoss},   {stage::kVerify, &Conversion::VerifyWritten},
        {stage::kPackage, &Conversion::StoreAnswers}, {stage::kPackage, &Conversion::DescribeGpu},
        {stage::kPackage, &Conversion::Commit}};
    for (const auto& [stage, step] : steps) {
      if (const Status done = (this->*step)(); !done) {
        report_.problems.push_back({.stage = stage, .reason = done.error().message});
      }
      if (!report_.ok()) break;
    }
    report_.files.insert(report_.files.end(), {options_.source, options_.output.value_or("")});
    return std::move(report_);
  }

 private:
  Status Import() {
    for (const Path& library : options_.operator_libraries)
      HEARTH_TRY(operators_.LoadLibrary(library));
    HEARTH_ASSIGN(files_,
                  FindModelFiles(options_.source, options_.variant, options_.weights.paths));
    report_.files = files_.graphs;
    // A broken configuration matters only if the graph turns out to be a decoder.
    config_ = ReadModelConfig(files_.folders).value_or(ModelConfig());
    HEARTH_ASSIGN(weights_, GivenWeights::Open({files_.weights, options_.weights.bindings}));
    if (files_.checkpoint && !AddCheckpoint(*files_.checkpoint)) return {};
    for (const Path& file : files_.graphs) {
      HEARTH_ASSIGN(Graph graph, ImportOnnx(file, weights_));
      HEARTH_TRY(FoldBranches(AddSource(GraphName(file, files_.graphs.size()), std::move(graph))));
    }
    HEARTH_TRY(weights_.CheckBindings());
    for (const auto& [name, shape] : options_.input_shapes) {
      bool found = false;
      for (NamedGraph& source : sources_) {
        HEARTH_ASSIGN(const bool fixed, FixInputShape(source.graph, name, shape));
        found = found || fixed;
      }
      HEARTH_REQUIRE(found, "--input-shape names {}, which is no input of the graph", name);
    }
    return {};
  }

  Graph& AddSource(std::string name, Graph graph) {
    // Nodes are told apart, across the graphs too, by their origins.
    for (Node& node : graph.nodes) node.origin += node.origin == kNone ? 0 : report_.nodes;
    report_.nodes += graph.source_nodes;
    report_.files.insert(report_.files.end(), graph.files.begin(), graph.files.end());
    sources_.push_back({std::move(name), std::move(graph)});
    return sources_.back().graph;
  }

  // False if the report has the reason why not.
  bool AddCheckpoint(const Path& folder) {
    std::optional<ImportedCheckpoint> imported =
        ImportCheckpoint(folder,
                         {.needs_weights = options_.output.has_value(),
                          .embeds = options_.embedding.asks_to_embed()},
                         report_);
    if (!imported) return false;
    config_.context_length = imported->context_length;
    config_.is_checkpoint = true;
    for (auto& [name, graph] : imported->graphs) AddSource(name, std::move(graph));
    return true;
  }

  std::optional<NetworkCalibration> AskForNetworkCalibration() const {
    if (options_.quantization != Quantization::kQ8 || !options_.calibrates || !options_.verify ||
        !options_.verify->samples) {
      return std::nullopt;
    }
    // VerifyWritten reports a folder that is wrong.
    const auto folders = SampleFolders(options_.verify->samples);
    if (!folders) return std::nullopt;
    const auto read = [this, folders](const Graph& graph, size_t sample) {
      return ReadSample(graph, (*folders)[sample], PackageDescription(), context_.memory);
    };
    // The other half is for inputs that are not among the samples.
    const double allowed = options_.verify->tolerance.value_or(kEightBitTolerance) / 2;
    return NetworkCalibration{folders->size(), read, allowed};
  }

  Status Plan() {
    std::optional<NetworkCalibration> network = AskForNetworkCalibration();
    const CompileOptions options{
        operators_, context_,           options_.quantization,        options_.output.has_value(),
        config_,    options_.embedding, network ? &*network : nullptr};
    const auto spare = weights_.CheckUsed(ReadWeights(sources_));
    HEARTH_ASSIGN(planned_, PlanGraphs(std::move(sources_), files_.folders, options, report_));
    if (network && network->convolutions > 0)
      report_.network = {static_cast<int>(network->samples), network->convolutions,
                         network->kept_float};
    // After planning, so that the weights that are missing are named too.
    if (spare) {
      std::ranges::copy(*spare, std::back_inserter(report_.warnings));
    } else {
      report_.problems.push_back({.stage = stage::kWeights, .reason = spare.error().message});
    }
    if (report_.ok()) report_.package_bytes = PackageBytes(planned_.plan.description());
    return {};
  }

  Status Calibrate() {
    const bool is_possible = CanCalibrate(planned_.plan.description());
    std::optional<std::string> text;
    if (const std::optional<Path>& file = options_.calibration_text) {
      report_.files.push_back(*file);
      HEARTH_REQUIRE(is_possible,
                     "--calibrate FILE is for a language model on the fused path whose weights "
                     "--quant q4 rounds");
      HEARTH_ASSIGN(text, ReadCalibrationText(*file));
    }
    if (!is_possible || !options_.calibrates || !options_.output) return {};
    HEARTH_TRY(RefuseToOverwriteInput(report_.files, *options_.output));
    // Writing is quick in comparison.
    progress_before_writing_ = 0.95;
    Result<Calibration> calibration =
        Calibration::Run(planned_.plan, text, *options_.output, context_,
                         [&](double part) { ShowProgress(progress_before_writing_ * part); });
    if (calibration) {
      calibration_ = std::move(*calibration);
      return {};
    }
    if (text)
      return InContext("--calibrate " + options_.calibration_text->string(), calibration.error());
    if (calibration.error().code != ErrorCode::kNumerical) return Failure(calibration.error());
    report_.warnings.push_back(
        "the weights were not calibrated, since the model cannot sample text at 8 bits: " +
        calibration.error().message);
    return {};
  }

  void ShowProgress(double fraction) const {
    if (options_.progress) options_.progress(fraction);
  }

  Status RunSource() {
    if (!options_.output) return {};
    for (NamedGraph& reference : planned_.references) {
      // In a package of several graphs, each is treated as a language model.
      if (!reference.name.empty()) HEARTH_TRY(UnroundActivations(reference.graph));
      tolerances_.push_back(DefaultTolerance(reference.graph, planned_.plan));
    }
    measurement_.emplace(planned_.plan, planned_.references, operators_, sample_context_,
                         options_.verify.value_or(VerifyOptions()), options_.verify.has_value(),
                         report_);
    return {};
  }

  Status Write() {
    if (!options_.output) return {};
    HEARTH_TRY(RefuseToOverwriteInput(report_.files, *options_.output));
    written_.reset();
    const auto progress = [&](uint64_t bytes) {
      const double part = static_cast<double>(bytes) / static_cast<double>(report_.package_bytes);
      ShowProgress(std::lerp(progress_before_writing_, 1.0, std::min(part, 1.0)));
    };
    HEARTH_ASSIGN(AtomicFile file, planned_.plan.Write(*options_.output, context_, progress));
    report_.package_bytes = file.size();
    written_.emplace(std::move(file));
    return {};
  }

  Status Measure() {
    if (!written_) return {};
    const std::optional<GenerationInfo>& generation = planned_.plan.description().generation;
    const bool had_halves = generation && generation->kv_type == KvType::kF16;
    while (true) {
      HEARTH_ASSIGN(const bool widened, measurement_->MeasureAndWiden(written_->DescriptorPath()));
      if (!widened) break;
      HEARTH_TRY(Write());
    }
    measurement_.reset();
    if (had_halves && generation->kv_type == KvType::kF32) report_.kv_bytes_per_token *= 2;
    if (options_.verify) return {};
    for (const std::string& cause : report_.verification->not_measured) {
      report_.warnings.push_back(
          "the package's error was not measured (--samples gives inputs for that): " + cause);
    }
    return {};
  }

  Status MeasureLoss() {
    if (!calibration_) return {};
    HEARTH_ASSIGN(report_.calibration, calibration_->Measure(written_->DescriptorPath()));
    calibration_.reset();
    return {};
  }

  Status VerifyWritten() {
    if (!options_.verify || !written_) return {};
    report_.verification.reset();
    for (size_t index = 0; index < planned_.references.size(); ++index) {
      HEARTH_TRY(VerifyPackage(planned_.references[index], written_->DescriptorPath(), operators_,
                               Fastest(), *options_.verify, tolerances_[index], report_));
    }
    return {};
  }

  // A graph may fail on generated inputs, or need too much memory or work for them. The package
  // then has no known answers.
  Status StoreAnswers() {
    std::optional<KnownAnswers>& known = planned_.plan.description().known_answers;
    if (!written_ || !known) return {};
    HEARTH_ASSIGN(const auto model, Model::Load(written_->DescriptorPath(), &operators_));
    const OpContext context = ForMadeUpInputs();
    PagePool pages;
    AnswerRun run(model, pages);
    const Result<const GenericProgram*> graph = model->FindGraph(known->graph);
    const size_t nodes = graph ? (*graph)->instructions.size() : 0;
    for (size_t steps = 0; !run.done(); ++steps) {
      if (IsTooMuchWork(run.elements_made(), steps, nodes)) return {};
      if (!run.Step(context)) return {};
    }
    known->values = run.answers();
    return RewriteMetadata(*written_, planned_.plan.description());
  }

  // This comes late, since calibrating and widening change formats, and with them the dispatches.
  Status DescribeGpu() {
    HEARTH_ASSIGN(report_.gpu, ReportGpu(planned_.plan.description(), planned_.gpu_encoder));
    return {};
  }

  OpContext Fastest() { return {&SupportedKernelSets().front(), &threads_, context_.memory}; }

  OpContext ForMadeUpInputs() {
    return {Fastest().kernels, &threads_, TensorMemory(options_.answer_tensor_bytes)};
  }

  Status Commit() { return written_ ? written_->Commit() : Status(); }

  const ConvertOptions& options_;
  ThreadPool threads_{DefaultThreads()};
  // Folded constants must not depend on the CPU that converts.
  const OpContext context_{&SupportedKernelSets().back(), &threads_, TensorMemory()};
  const OpContext sample_context_ = ForMadeUpInputs();
  OperatorSet operators_;
  ModelFiles files_;
  ModelConfig config_;
  GivenWeights weights_;
  std::vector<NamedGraph> sources_;
  Planned planned_{PackagePlan(false)};
  std::vector<double> tolerances_;  // For each reference, from before any widening.
  std::optional<Calibration> calibration_;
  double progress_before_writing_ = 0;
  std::optional<AtomicFile> written_;
  Report report_;
  std::optional<Measurement> measurement_;
};

}  // namespace

Status RefuseToOverwriteInput(std::span<const Path> files, const Path& output) {
  std::error_code ignored;
  for (const Path& input : files) {
    if (std::filesystem::equivalent(input, output, ignored)) {
      return Fail(ErrorCode::kInvalidArgument, "the output would replace {}", input.string());
    }
  }
  return {};
}

Report Convert(const ConvertOptions& options) { return Conversion(options).Run(); }

}  // namespace hearth
