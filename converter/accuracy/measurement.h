// The check that every conversion makes of itself: the package beside its source, on a short
// sample.
//
//   Measurement measurement(plan, references, operators, context, options, verifies, report);
//   while (true) {
//     ... write the plan to `package` ...
//     HEARTH_ASSIGN(const bool widened, measurement.MeasureAndWiden(package));
//     if (!widened) break;
//   }
#pragma once

#include <list>

#include "converter/accuracy/comparison.h"
#include "converter/accuracy/streamed_program.h"
#include "converter/accuracy/verify.h"
#include "converter/accuracy/widening.h"

namespace hearth {

// Of the relative error, for what the plan rounds. Each is a few times what that rounding alone
// gives a deep model.
double DefaultTolerance(const Graph& source, PackagePlan& plan);

// Judges a run on made-up inputs by its pace so far. Work is counted and not timed, so that a slow
// machine writes the same package.
bool IsTooMuchWork(uint64_t elements_made, size_t nodes_run, size_t nodes);

class Measurement {
 public:
  // Runs the sources. The arguments must outlast it.
  Measurement(PackagePlan& plan, std::span<const NamedGraph> sources, const OperatorSet& operators,
              const OpContext& context, const VerifyOptions& options, bool verifies,
              Report& report);

  // Returns true if it has widened the plan. Otherwise the report has the error, and a problem if
  // that is past the tolerance.
  Result<bool> MeasureAndWiden(const Path& package);

 private:
  struct Sample {
    Tensors inputs;
    Tensors expected;
  };

  struct Reference {
    NamedGraph source;
    double tolerance;
    std::vector<ObservedProduct> products;
    ProductObserver observer;
    GenericProgram program;
    std::vector<Sample> samples;
    std::optional<Widener> widener;
    std::optional<Error> obstacle;  // Why it cannot be measured.
  };

  Status RunSource(Reference& reference, const std::optional<Path>& samples);
  Result<Tensors> RunWithinBudget(const GenericProgram& program, const Tensors& inputs) const;
  // Adds to `verification`, and returns whether the plan was widened.
  Result<bool> Judge(Reference& reference, const std::shared_ptr<const Model>& model,
                     Verification& verification, std::vector<Problem>& problems);

  PackagePlan& plan_;
  const PackageDescription first_planned_;
  const OperatorSet& operators_;
  const OpContext& context_;
  const bool verifies_;   // Every output is judged, as `--verify` will do next.
  const double allowed_;  // The user's tolerance: it can spare a package widening, but adds none.
  Report& report_;
  std::list<Reference> references_;  // Each has parts that refer to others of its own.
};

}  // namespace hearth
