// `--verify`: runs the source graph on the generic path, and compares the package with it.
#pragma once

#include <optional>

#include "converter/graph/graph.h"
#include "converter/report/report.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {

struct VerifyOptions {
  // A folder with NAME.npy for each input, or with one such folder for each sample. Missing inputs
  // are generated from a seed.
  std::optional<Path> samples;
  std::optional<double> tolerance;  // If unset, the default for the package's precision.
};

// `reference` carries the name of a graph in the package, or an empty name. Adds the errors to the
// report's verification. On a mismatch, also reports the first node that diverges as a problem.
Status VerifyPackage(const NamedGraph& reference, const Path& package, const OperatorSet& operators,
                     const OpContext& context, const VerifyOptions& options,
                     double default_tolerance, Report& report);

}  // namespace hearth
