// From a model's imported graphs to the plan of its package.
#pragma once

#include "converter/compile/compile.h"
#include "converter/package/package_plan.h"
#include "converter/text/compile_text.h"

namespace hearth {

struct Planned {
  PackagePlan plan;
  std::optional<CompiledText> text;  // The plan points into it.
  // What the package's graphs are to agree with, under their names there. A lone one has none.
  std::vector<NamedGraph> references;
};

// `folders` have the tokenizer's and the configuration's files. The plan is finished only if the
// report is then ok. What the engine would refuse is refused here, before the slow part.
Result<Planned> PlanGraphs(std::vector<NamedGraph> sources, std::span<const Path> folders,
                           const CompileOptions& options, Report& report);

}  // namespace hearth
