// `--verify`: the original graph on the generic path, beside the package that was made of it.
#pragma once

#include <optional>

#include "converter/graph/graph.h"
#include "converter/report/report.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {

struct VerifyOptions {
  // NAME.npy for each input, or a folder of those for each sample. Inputs left out are seeded.
  std::optional<Path> samples;
  std::optional<double> tolerance;  // Unset: what the package's precision allows.
};

// `reference` has the name of a graph in the package, or none. Adds to the report's verification,
// and on a mismatch adds the first node that diverges to its problems.
Status VerifyPackage(const NamedGraph& reference, const Path& package, const OperatorSet& operators,
                     const OpContext& context, const std::optional<Path>& samples, double tolerance,
                     Report& report);

}  // namespace hearth
