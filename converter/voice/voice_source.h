// Reads the files that come with a voice's graph.
#pragma once

#include <algorithm>

#include "converter/graph/graph.h"
#include "converter/report/report.h"
#include "engine/tasks/speak/voice.h"

namespace hearth {

// kNone if the graph has no such input.
inline ValueId FindInput(const Graph& graph, std::string_view name) {
  const auto found =
      std::ranges::find(graph.inputs, name, [&](ValueId id) { return graph.values[id].name; });
  return found == graph.inputs.end() ? kNone : *found;
}

// Each Read function fails with kNotFound, and leaves the graph as it is, if a file is missing.

bool HasPiperInputs(const Graph& graph);
// Reads X.onnx.json, where the graph is from X.onnx.
Result<Voice> ReadPiperVoice(const Graph& graph, Report& report);

bool HasKokoroInputs(const Graph& graph);
// Reads tokenizer.json and voices/*.bin. The styles become a table in the graph, so that they are
// mapped like any weights, and an input for the table's row replaces the input `style`.
Result<Voice> ReadKokoroVoice(Graph& graph, std::span<const Path> folders, Report& report);

}  // namespace hearth
