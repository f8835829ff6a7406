// Makes of an export's graphs, which it knows by their inputs, those that transcribe.
#pragma once

#include "converter/compile/compile.h"
#include "converter/package/package_plan.h"

namespace hearth {

// Whether one of them takes features, and another tokens and an encoder's states.
bool HasSpeechGraphs(std::span<const NamedGraph> sources);

// Adds the graphs and the speech tables to the plan. Gives what each graph is to agree with, under
// its name in the package. Problems of nodes go to the report.
Result<std::vector<NamedGraph>> PlanSpeech(std::span<const NamedGraph> sources, SpeechInfo info,
                                           const CompileOptions& options, PackagePlan& plan,
                                           Report& report);

// Says what each port of a speech model's graph is for. `source` is what it was made from.
void SetSpeechRoles(const Graph& source, GraphInfo& graph);

}  // namespace hearth
