#include "converter/accuracy/measurement.h"

#include <algorithm>

#include "converter/accuracy/kv_range.h"
#include "converter/accuracy/ranked_outputs.h"
#include "converter/passes/source_program.h"
#include "converter/quantize/formats.h"
#include "engine/generic/generic_run.h"
#include "engine/generic/ops/network_ops.h"
#include "engine/tensor/difference.h"

namespace hearth {
namespace {

// The samples' outputs are all kept in memory. `--verify` checks any further samples.
constexpr size_t kMostSamples = 4;

// In a graph that rounds its own values, the smallest difference grows to the size of that
// rounding, and widening cannot help. Only `--verify` refuses such a package for a smaller error.
constexpr double kRoundingNoise = 0.25;

bool Rounds(const PackageDescription& description) {
  return std::ranges::any_of(description.tensors,
                             [](const TensorInfo& tensor) { return tensor.quantized.has_value(); });
}

// Their sums are exact, and the source's are rounded floats, so a few codes come out one apart.
bool HasIntegerProducts(const PackageDescription& description) {
  return std::ranges::any_of(description.graphs, [](const GraphInfo& graph) {
    return std::ranges::any_of(graph.nodes, [](const NodeInfo& node) {
      return node.op == op::kIntegerConv || node.op == op::kIntegerDense;
    });
  });
}

bool SameOutputs(const Tensors& a, const Tensors& b) {
  return std::ranges::equal(a, b, [](const NamedTensor& x, const NamedTensor& y) {
    return x.tensor.shape() == y.tensor.shape() && Compare(x.tensor, y.tensor).mismatches == 0;
  });
}

}  // namespace

double DefaultTolerance(const Graph& source, PackagePlan& plan) {
  const std::vector<TensorInfo>& tensors = plan.description().tensors;
  for (int index = 0; index < std::ssize(tensors); ++index) {
    const std::optional<QuantizedFormat>& format = tensors[index].quantized;
    if (format && format->bits == 4 && !KeepsIntegers(*plan.MatrixOf(index), 4)) return 0.7;
  }
  if (Rounds(plan.description()) || HasIntegerProducts(plan.description()))
    return kEightBitTolerance;
  // A fused decoder does not round where the original does.
  return RoundsValues(source) ? 2e-2 : 1e-3;
}

bool IsTooMuchWork(uint64_t elements_made, size_t nodes_run, size_t nodes) {
  // The pace is judged early, so that a slow graph does not hold up the conversion.
  constexpr double kElementsToJudgePace = 1 << 29, kMostElements = 16 * kElementsToJudgePace;
  const auto made = static_cast<double>(elements_made);
  // A loop's nodes run again and again, and nothing says how often.
  constexpr size_t kMostRepeatedNodes = 1 << 21;
  if (nodes > 0 && nodes_run > nodes)
    return made > kElementsToJudgePace || nodes_run - nodes > kMostRepeatedNodes;
  return made > kElementsToJudgePace &&
         made * static_cast<double>(nodes) > kMostElements * static_cast<double>(nodes_run);
}

Measurement::Measurement(PackagePlan& plan, std::span<const NamedGraph> sources,
                         const OperatorSet& operators, const OpContext& context,
                         const VerifyOptions& options, bool verifies, Report& report)
    : plan_(plan),
      first_planned_(plan.description()),
      operators_(operators),
      context_(context),
      verifies_(verifies),
      allowed_(options.tolerance.value_or(0)),
      report_(report) {
  for (const NamedGraph& source : sources) {
    double tolerance = std::max(DefaultTolerance(source.graph, plan), allowed_);
    if (!Rounds(first_planned_) && RoundsValues(source.graph))
      tolerance = std::max(tolerance, kRoundingNoise);
    Reference& reference = references_.emplace_back(Reference{source, tolerance});
    if (const Status ran = RunSource(reference, options.samples); !ran)
      reference.obstacle = ran.error();
    reference.widener.emplace(plan, source.name, reference.products, *context.threads);
    reference.widener->BalanceUncalibrated();
  }
  context.memory.Trim(0);
}

Status Measurement::RunSource(Reference& reference, const std::optional<Path>& samples) {
  reference.observer = [&products = reference.products, rounds = Rounds(first_planned_)](
                           const std::shared_ptr<const Matrix>& matrix, const Tensor& x,
                           bool is_table) {
    if (rounds) products.push_back({matrix, InputRows(x), is_table});
  };
  Graph& graph = reference.source.graph;
  HEARTH_ASSIGN(reference.program,
                StreamedProgram(graph, operators_, context_, reference.observer));
  const bool repeatable =
      std::ranges::all_of(reference.program.instructions,
                          [](const auto& instruction) { return instruction.node.repeatable(); });
  HEARTH_ASSIGN(auto folders, SampleFolders(samples));
  folders.resize(std::min(folders.size(), kMostSamples));
  for (const std::optional<Path>& folder : folders) {
    Sample& sample = reference.samples.emplace_back();
    HEARTH_ASSIGN(sample.inputs, ReadSample(graph, folder, plan_.description(), context_.memory));
    HEARTH_ASSIGN(sample.expected, RunWithinBudget(reference.program, sample.inputs));
    if (repeatable) continue;
    HEARTH_ASSIGN(const Tensors again, RunWithinBudget(reference.program, sample.inputs));
    HEARTH_REQUIRE(SameOutputs(sample.expected, again), "the source gives other outputs each time");
  }
  reference.observer = [](const std::shared_ptr<const Matrix>&, const Tensor&, bool) {};
  return {};
}

Result<Tensors> Measurement::RunWithinBudget(const GenericProgram& program,
                                             const Tensors& inputs) const {
  HEARTH_ASSIGN(GenericRun run, GenericRun::Start(program, context_, inputs));
  for (size_t steps = 0; !run.done(); ++steps) {
    if (IsTooMuchWork(run.elements_made(), steps, program.instructions.size()))
      return Fail(ErrorCode::kResourceExhausted, "one run of the source is too much work");
    HEARTH_TRY(run.Step());
  }
  return run.Outputs();
}

Result<bool> Measurement::Judge(Reference& reference, const std::shared_ptr<const Model>& model,
                                Verification& verification, std::vector<Problem>& problems) {
  Comparison comparison(reference.program, model, reference.source.name, context_);
  // A language model's logits are judged even if it ranks experts.
  if (!verifies_ && !first_planned_.generation && model->speech() == nullptr)
    comparison.LeaveUnjudged(RankedOutputs(reference.program));
  KvRange range(first_planned_.graphs[0]);
  const bool has_halves = model->fused() != nullptr && reference.source.name.empty() &&
                          plan_.description().generation->kv_type == KvType::kF16;
  std::vector<OutputError> outputs;
  const Sample* worst = nullptr;
  double largest = -1;
  for (const Sample& sample : reference.samples) {
    HEARTH_ASSIGN(const double error, comparison.Measure(sample.inputs, sample.expected, outputs,
                                                         has_halves ? range.Observer() : nullptr));
    if (error > largest) worst = &sample;
    largest = std::max(largest, error);
  }
  if (!range.FitsFloat16()) return WidenKv(plan_);
  if (largest >= allowed_ && reference.widener->Widen(largest, reference.tolerance)) return true;
  verification.samples = static_cast<int>(reference.samples.size());
  verification.tolerance = std::max(verification.tolerance, reference.tolerance);
  verification.outputs.insert(verification.outputs.end(), outputs.begin(), outputs.end());
  if (largest <= reference.tolerance) return false;
  if (const auto excuse = comparison.ExcuseRounding(worst->inputs, reference.tolerance)) {
    report_.Warn(*excuse);
  } else {
    problems.push_back(comparison.FirstDivergence(worst->inputs, reference.tolerance));
  }
  return false;
}

Result<bool> Measurement::MeasureAndWiden(const Path& package) {
  HEARTH_ASSIGN(const auto model, Model::Load(package, &operators_));
  Verification verification;
  std::vector<Problem> problems;
  for (Reference& reference : references_) {
    const Result<bool> widened = reference.obstacle
                                     ? Failure(*reference.obstacle)
                                     : Judge(reference, model, verification, problems);
    if (widened && *widened) return true;
    if (widened) continue;
    const std::string& name = reference.source.name;
    verification.not_measured.push_back((name.empty() ? "" : name + ": ") +
                                        widened.error().message);
  }
  report_.verification = std::move(verification);
  report_.problems.insert(report_.problems.end(), problems.begin(), problems.end());
  report_.widened = FindWidened(first_planned_, plan_.description());
  return false;
}

}  // namespace hearth
