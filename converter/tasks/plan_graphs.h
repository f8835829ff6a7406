// Compiles a model's imported graphs, and plans its package.
#pragma once

#include "converter/compile/compile.h"
#include "converter/package/planned.h"

namespace hearth {

// `folders` hold the tokenizer and configuration files. The plan is complete only if the report is
// ok afterwards. Whatever the engine would refuse to load is refused here, before the slow writing
// of the weights.
Result<Planned> PlanGraphs(std::vector<NamedGraph> sources, std::span<const Path> folders,
                           const CompileOptions& options, Report& report);

}  // namespace hearth
