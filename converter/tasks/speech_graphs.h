// Builds the graphs that transcribe from a Whisper export's graphs, which are recognized by their
// inputs.
#pragma once

#include "converter/compile/compile.h"
#include "converter/package/planned.h"

namespace hearth {

// Whether one graph takes audio features, and another takes token ids and the encoder output.
bool HasSpeechGraphs(std::span<const NamedGraph> sources);

// Adds the graphs and the speech tables to the plan. Returns the source graph to measure each new
// graph against, under its name in the package. Problems of nodes go to the report.
Result<std::vector<NamedGraph>> PlanSpeech(std::span<const NamedGraph> sources, SpeechInfo info,
                                           const CompileOptions& options, Planned& planned,
                                           Report& report);

// Sets the role of each input and output of `graph`, which was compiled from `source`.
void SetSpeechRoles(const Graph& source, GraphInfo& graph);

}  // namespace hearth
