#include "converter/accuracy/verify.h"

#include "converter/accuracy/comparison.h"
#include "converter/passes/passes.h"
#include "converter/passes/source_program.h"
#include "engine/generic/generic_run.h"
#include "engine/package/package.h"

namespace hearth {

Status VerifyPackage(const NamedGraph& reference, const Path& package, const OperatorSet& operators,
                     const OpContext& context, const VerifyOptions& options,
                     double default_tolerance, Report& report) {
  const double tolerance = options.tolerance.value_or(default_tolerance);
  const std::vector<OutputError> earlier = report.verification.value_or(Verification()).outputs;
  HEARTH_ASSIGN(const GenericProgram program, SourceProgram(reference.graph, operators, context));
  HEARTH_ASSIGN(const auto model, Model::Load(package, &operators));
  const Comparison comparison(program, model, reference.name, context);
  Graph viewed = reference.graph;
  HEARTH_TRY(FoldViews(viewed));
  HEARTH_ASSIGN(const auto folders, SampleFolders(options.samples));
  Verification own{.tolerance = tolerance};
  for (const std::optional<Path>& folder : folders) {
    HEARTH_ASSIGN(const Tensors inputs,
                  ReadSample(viewed, folder, model->package().description(), context.memory));
    const Result<Tensors> expected = RunGenericProgram(program, context, inputs);
    if (!expected) {
      return InContext(
          "the original graph does not run on the sample (--input-shape or --samples gives "
          "another)",
          expected.error());
    }
    HEARTH_ASSIGN(const double error, comparison.Measure(inputs, *expected, own.outputs));
    ++own.samples;
    std::vector<OutputError>& outputs = report.verification.emplace(own).outputs;
    outputs.insert(outputs.begin(), earlier.begin(), earlier.end());
    if (error <= tolerance) continue;
    if (const auto excuse =
            options.tolerance ? std::nullopt : comparison.ExcuseRounding(inputs, tolerance)) {
      report.Warn(*excuse);
      continue;
    }
    report.problems.push_back(comparison.FirstDivergence(inputs, tolerance));
    break;
  }
  return {};
}

}  // namespace hearth
