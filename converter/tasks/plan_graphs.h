// Compiles a model's imported graphs, and plans its package.
#pragma once

#include "converter/compile/compile.h"
#include "converter/package/package_plan.h"
#include "converter/text/compile_text.h"

namespace hearth {

struct Planned {
  PackagePlan plan;
  std::optional<CompiledText> text;  // The plan points into it.
  // The graphs to measure the package against, each under the name of its counterpart in the
  // package. The name is empty if the package has only one graph.
  std::vector<NamedGraph> references;
};

// `folders` hold the tokenizer and configuration files. The plan is complete only if the report is
// ok afterwards. Whatever the engine would refuse to load is refused here, before the slow writing
// of the weights.
Result<Planned> PlanGraphs(std::vector<NamedGraph> sources, std::span<const Path> folders,
                           const CompileOptions& options, Report& report);

}  // namespace hearth
