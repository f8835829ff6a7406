#include "converter/verify.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "converter/graph/sample_inputs.h"
#include "converter/passes/passes.h"
#include "converter/source_program.h"
#include "engine/runtime/graph_run.h"
#include "engine/runtime/model.h"
#include "engine/runtime/run_model.h"
#include "engine/speech/window_decoder.h"
#include "engine/tensor/difference.h"
#include "engine/tensor/npy.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;
using Tensors = std::vector<NamedTensor>;

// Of the relative error. Each is a few times what rounding alone gives a deep model.
double DefaultTolerance(const Graph& original, const ModelInfo& info) {
  if (info.quantization != "f32") return info.quantization == "q8" ? 0.1 : 0.7;
  // A fused decoder does not round where the original does.
  return RoundsValues(original) ? 2e-2 : 1e-3;
}

Result<std::vector<std::optional<Path>>> SampleFolders(const std::optional<Path>& samples) {
  if (!samples) return std::vector<std::optional<Path>>(1);
  std::error_code error;
  std::set<Path> inner;
  for (fs::directory_iterator entry(*samples, error), end; entry != end; entry.increment(error)) {
    if (entry->path().extension() == ".npy") return std::vector{samples};
    if (entry->is_directory(error)) inner.insert(entry->path());
  }
  if (inner.empty()) {
    return Fail(ErrorCode::kInvalidArgument,
                "--samples {} is not a folder of .npy files, or of such folders",
                samples->string());
  }
  return std::vector<std::optional<Path>>(inner.begin(), inner.end());
}

Result<Tensors> ReadSample(const Graph& graph, const std::optional<Path>& folder,
                           const TensorMemory& memory) {
  std::map<ValueId, Tensor> given;
  int64_t length = kSampleLength;
  for (const ValueId id : graph.inputs) {
    std::error_code ignored;
    const Path file = folder.value_or("") / NpyFileName(graph.values[id].name);
    if (!folder || !fs::exists(file, ignored)) continue;
    HEARTH_ASSIGN(given[id], ReadNpy(file, memory));
    // Token ids set the length of the mask that is seeded beside them.
    if (given[id].rank() == 2) length = given[id].dim(1);
  }
  if (folder && given.empty()) {
    return Fail(ErrorCode::kNotFound, "{} has no file that is named after an input",
                folder->string());
  }
  const auto shapes = SampleShapes(graph, length);
  Tensors inputs;
  for (const ValueId id : graph.inputs) {
    const std::string& name = graph.values[id].name;
    if (!given.contains(id)) {
      HEARTH_REQUIRE(shapes.contains(id), "input {} has no shape; give --input-shape or --samples",
                     name);
      HEARTH_ASSIGN(given[id], MakeSample(graph.values[id].type,
                                          SampleRuleFor(graph, id, shapes.at(id)), id, memory));
    }
    inputs.push_back({name, given[id]});
  }
  return inputs;
}

Difference Between(const Tensor& converted, const Tensor& original) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (converted.size() != original.size())
    return {.largest = kInfinity, .relative_error = kInfinity};
  return Compare(converted, original);
}

bool HasFinite(const Tensor& x) {
  for (int64_t at = 0; at < x.size(); ++at) {
    if (std::isfinite(x.Number(at))) return true;
  }
  return x.size() == 0;
}

// The logits of each token, from a speech model's fused decoder.
Result<Tensors> RunSpeechDecoder(const SpeechModel& model, const TensorProgram& original,
                                 const Tensors& inputs, const OpContext& context) {
  const Tensor *ids = nullptr, *states = nullptr;
  for (const auto& [name, tensor] : inputs) {
    if (tensor.rank() == 3) states = &tensor;
    if (tensor.rank() == 2 && ids == nullptr) ids = &tensor;
  }
  HEARTH_REQUIRE(ids != nullptr && states != nullptr && states->dim(0) == 1 &&
                     HeldAs(states->type()) == ElementType::kFloat32 && states->dim(1) > 0 &&
                     states->dim(1) <= kWindowStates && states->dim(2) == model.info.state_width,
                 "the sample is not one sequence of tokens, and its encoder's states");
  PagePool pages;
  HEARTH_ASSIGN(const auto decoder, CreateFusedWindowDecoder(model, *states, context, pages));
  for (bool prepared = false; !prepared;) {
    HEARTH_ASSIGN(prepared, decoder->Prepare());
  }
  std::vector<float> logits;
  for (const int64_t id : ids->Ints()) {
    HEARTH_ASSIGN(const std::span<float> row, decoder->Feed(std::array{static_cast<TokenId>(id)}));
    logits.insert(logits.end(), row.begin(), row.end());
  }
  const Shape shape = {std::ssize(logits)};
  return Tensors{{original.outputs[0].name, Tensor::Of(shape, std::move(logits))}};
}

class Verifier {
 public:
  Verifier(TensorProgram original, std::shared_ptr<const Model> model, std::string graph,
           const OpContext& context, double tolerance)
      : original_(std::move(original)),
        model_(std::move(model)),
        graph_(std::move(graph)),
        context_(context),
        verification_{.tolerance = tolerance} {}

  const Verification& verification() const { return verification_; }

  // Gives what is wrong, if the sample shows a mismatch.
  Result<std::optional<Problem>> Check(const Tensors& inputs) {
    const Result<Tensors> expected = RunGraph(original_, context_, inputs);
    if (!expected)
      return InContext(
          "the original graph does not run on the sample (--input-shape or --samples gives "
          "another)",
          expected.error());
    HEARTH_ASSIGN(const Tensors outputs, RunConverted(inputs, nullptr));
    ++verification_.samples;
    verification_.outputs.resize(outputs.size());
    bool matches = true;
    for (size_t index = 0; index < outputs.size(); ++index) {
      const auto same =
          std::find_if(expected->begin(), expected->end(),
                       [&](const NamedTensor& each) { return each.name == outputs[index].name; });
      const Difference difference = Between(outputs[index].tensor, same->tensor);
      HEARTH_REQUIRE(HasFinite(same->tensor),
                     "no element of {} is finite on the sample; give --samples", same->name);
      OutputError& worst = verification_.outputs[index];
      worst = {same->name, std::max(worst.largest, difference.largest),
               std::max(worst.relative, difference.relative_error)};
      matches = matches && difference.relative_error <= verification_.tolerance;
    }
    if (matches) return std::nullopt;
    return FirstDivergence(inputs);
  }

 private:
  Result<Tensors> RunConverted(Tensors inputs, const ValueObserver& observer) const {
    if (model_->speech() != nullptr && !model_->FindGraph(graph_)) {
      return RunSpeechDecoder(*model_->speech(), original_, inputs, context_);
    }
    if (model_->program() != nullptr) {
      std::erase_if(inputs, [&](const NamedTensor& input) {
        return input.name != model_->info().tokens_input;
      });
    }
    return RunModel(model_, graph_, context_, inputs, observer);
  }

  // Values keep their names through every rewrite, so that is how they are paired.
  Result<Problem> FirstDivergence(const Tensors& inputs) const {
    std::map<std::string, Tensor> converted;
    HEARTH_TRY(
        RunConverted(inputs, [&](const NodeInfo&, const std::string& name, const Tensor& tensor) {
          converted[name] = tensor;
          return Status();
        }));
    std::optional<Problem> first;
    HEARTH_TRY(RunGraph(
        original_, context_, inputs,
        [&](const NodeInfo& node, const std::string& name, const Tensor& tensor) {
          const auto twin = converted.find(name);
          if (first || twin == converted.end() || twin->second.size() != tensor.size())
            return Status();
          const double error = Compare(twin->second, tensor).relative_error;
          if (error <= verification_.tolerance) return Status();
          first = {node.name, node.op.substr(node.op.rfind('.') + 1), stage::kVerify,
                   fmt::format("it is the first to diverge: the relative error of {} is {:.3g}",
                               name, error)};
          return Status();
        }));
    return first.value_or(
        Problem{.stage = stage::kVerify, .reason = "the outputs diverge from the original's"});
  }

  const TensorProgram original_;
  const std::shared_ptr<const Model> model_;
  const std::string graph_;
  const OpContext& context_;
  Verification verification_;
};

}  // namespace

Status VerifyPackage(const NamedGraph& reference, const Path& package, const OperatorSet& operators,
                     const OpContext& context, const VerifyOptions& options, Report& report) {
  const Graph& original = reference.graph;
  const std::vector<OutputError> earlier = report.verification.value_or(Verification()).outputs;
  HEARTH_ASSIGN(TensorProgram program, SourceProgram(original, operators, context));
  HEARTH_ASSIGN(const auto model, Model::Load(package, &operators));
  Verifier verifier(std::move(program), model, reference.name, context,
                    options.tolerance.value_or(DefaultTolerance(original, model->info())));
  // It shows the size of a table that the original has behind a view.
  Graph viewed = original;
  HEARTH_TRY(FoldViews(viewed));
  HEARTH_ASSIGN(const auto folders, SampleFolders(options.samples));
  for (const std::optional<Path>& folder : folders) {
    HEARTH_ASSIGN(const Tensors inputs, ReadSample(viewed, folder, context.memory));
    HEARTH_ASSIGN(const std::optional<Problem> problem, verifier.Check(inputs));
    report.verification = verifier.verification();
    std::vector<OutputError>& outputs = report.verification->outputs;
    outputs.insert(outputs.begin(), earlier.begin(), earlier.end());
    if (!problem) continue;
    report.problems.push_back(*problem);
    break;
  }
  return {};
}

}  // namespace hearth
