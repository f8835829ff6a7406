// The accuracy check of every conversion: runs the package and its source on a short sample,
// compares their outputs, and widens the package if the error is too large.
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

inline constexpr double kEightBitTolerance = 0.1;

// The tolerance for the relative error, chosen by the coarsest rounding in the plan. Each tolerance
// is a few times the error which that rounding alone causes in a deep model.
double DefaultTolerance(const Graph& source, PackagePlan& plan);

// Whether a run on generated inputs would take too long, extrapolating from the nodes run so far.
// Work is counted rather than timed, so that a slow machine writes the same package.
bool IsTooMuchWork(uint64_t elements_made, size_t nodes_run, size_t nodes);

class Measurement {
 public:
  // Runs the source graphs to get the expected outputs, and the sizes of the inputs that the plan
  // is to be written for. The arguments must outlive this object.
  Measurement(PackagePlan& plan, std::span<const NamedGraph> sources, const OperatorSet& operators,
              const OpContext& context, const VerifyOptions& options, bool verifies,
              Report& report);

  // Returns true if the plan was widened, and so must be written again. Otherwise records the error
  // in the report, and adds a problem if the error exceeds the tolerance.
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
    std::optional<Error> obstacle;  // Why this graph cannot be measured, if it cannot.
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
  const bool verifies_;  // `--verify` runs next, so every output is judged here too.
  // The user's tolerance. It can save a package from widening, but never causes widening.
  const double allowed_;
  Report& report_;
  // A list, since a Reference's members point at each other and so must not move.
  std::list<Reference> references_;
};

}  // namespace hearth
