// Plans the package of a model that speaks.
#pragma once

#include "converter/compile/compile.h"
#include "converter/package/planned.h"

namespace hearth {

// Returns nullopt, and leaves `sources` as they are, if they are not a voice's.
Result<std::optional<Planned>> PlanVoice(std::vector<NamedGraph>& sources,
                                         std::span<const Path> folders,
                                         const CompileOptions& options, Report& report);

}  // namespace hearth
