// What models with an encoder and a decoder share, such as Whisper and T5. Their graphs are
// recognized by their inputs.
#pragma once

#include "converter/compile/compile.h"
#include "converter/package/package_plan.h"

namespace hearth {

// As RoleOf, but floats of three axes are an encoder's input or output.
Role CrossRoleOf(const Graph& graph, ValueId input);
// The first input with that role, or kNone.
ValueId InputFor(const Graph& graph, Role role);

// A graph that takes token ids, and an input that has the role `reads`. Prefers a separate decoder
// file to a merged one. Null if there is none.
const Graph* FindDecoder(std::span<const NamedGraph> sources, Role reads);

// Only the branch with or without a past, if it has both, and only the inputs that this reads.
Result<Graph> OneBranch(Graph graph, bool with_past);

// Drops every output but the first.
void KeepFirstOutput(Graph& graph);

// Adds a compiled graph to the plan and to the report. Returns its index.
Result<int> AddGraph(const Graph& graph, GraphKind kind, std::string name, PackagePlan& plan,
                     Report& report);

struct CrossDecoder {
  Graph decoder;
  Graph cross_kv;
  GenerationInfo generation;  // Without its defaults.
};

// Compiles a decoder without a past for the fused path. Returns nullopt if it cannot be lifted, and
// the report then says why.
Result<std::optional<CrossDecoder>> LiftCrossDecoder(Graph source, int encoder_width,
                                                     int context_length,
                                                     const CompileOptions& options, Report& report);

// The encoder of a model from text to text, or null if `sources` are not such a model's.
const Graph* FindSourceEncoder(std::span<const NamedGraph> sources);

struct TextToTextConfig {
  TokenId start_token;
  int encoder_tokens;
  int context_length;
};

Result<TextToTextConfig> ReadTextToTextConfig(std::span<const Path> folders);

}  // namespace hearth
