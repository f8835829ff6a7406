#include "converter/tasks/encoder_decoder.h"

#include <algorithm>

#include "converter/graph/sample_inputs.h"
#include "converter/lift/decoder_inputs.h"
#include "converter/lift/encoder_output.h"
#include "converter/passes/passes.h"
#include "converter/text/generation_config.h"

namespace hearth {
namespace {

// For a model with relative positions, such as T5, which has no limit of its own. Its encoder's
// memory grows with the square of the text, and it was trained on 512 tokens.
constexpr int kRelativeEncoderTokens = 2048;
constexpr int kRelativeContext = 1024;

}  // namespace

Role CrossRoleOf(const Graph& graph, ValueId input) {
  const std::optional<Shape>& shape = graph.values[input].shape;
  const Role role = RoleOf(graph, input);
  if (role == Role::kState && shape && shape->size() == 3) return Role::kEncoderOutput;
  return role;
}

ValueId InputFor(const Graph& graph, Role role) {
  const auto found =
      std::ranges::find(graph.inputs, role, [&](ValueId id) { return CrossRoleOf(graph, id); });
  return found == graph.inputs.end() ? kNone : *found;
}

const Graph* FindDecoder(std::span<const NamedGraph> sources, Role reads) {
  const Graph* found = nullptr;
  for (const auto& [name, graph] : sources) {
    if (InputFor(graph, Role::kTokens) == kNone || InputFor(graph, reads) == kNone) continue;
    if (found == nullptr || InputFor(*found, Role::kOnes) != kNone) found = &graph;
  }
  return found;
}

Result<Graph> OneBranch(Graph graph, bool with_past) {
  ChooseBranch(graph, with_past);
  HEARTH_TRY(FoldBranches(graph));
  std::vector<bool> read(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNone) read[id] = true;
    }
  }
  for (const ValueId id : graph.outputs) read[id] = true;
  std::erase_if(graph.inputs, [&](ValueId id) { return !read[id]; });
  return graph;
}

void KeepFirstOutput(Graph& graph) {
  graph.outputs.resize(1);
  graph.output_names.resize(1);
  RemoveDeadNodes(graph);
}

Result<int> AddGraph(const Graph& graph, GraphKind kind, std::string name, PackagePlan& plan,
                     Report& report) {
  std::ranges::copy(FindParts(graph), std::back_inserter(report.parts));
  return plan.Add(graph, kind, std::move(name));
}

Result<std::optional<CrossDecoder>> LiftCrossDecoder(Graph source, int encoder_width,
                                                     int context_length,
                                                     const CompileOptions& options,
                                                     Report& report) {
  const ValueId ids = InputFor(source, Role::kTokens),
                states = InputFor(source, Role::kEncoderOutput);
  HEARTH_REQUIRE(ids != kNone && states != kNone,
                 "the decoder does not read its tokens and the encoder's states");
  // A decoder with a fixed number of tokens is not expected to lift.
  const std::optional<Shape>& tokens = source.values[ids].shape;
  if (tokens && !tokens->empty() && tokens->back() != kOpenDimension) return std::nullopt;
  source.values[states].shape = {kOpenDimension, kOpenDimension, encoder_width};
  HEARTH_ASSIGN(std::optional<LiftedDecoder> lifted,
                CompileCrossDecoder(std::move(source), states, context_length, options, report));
  if (!lifted) return std::nullopt;
  Graph& decoder = lifted->graph;
  Graph cross_kv = SplitOffCrossKv(decoder);
  GenerationInfo generation{.context_length = lifted->context_length,
                            .kv_type = KvTypeFor(options.quantization),
                            .vocabulary_size = decoder.values[decoder.outputs[0]].rows->width};
  return CrossDecoder{std::move(decoder), std::move(cross_kv), std::move(generation)};
}

const Graph* FindSourceEncoder(std::span<const NamedGraph> sources) {
  const auto found = std::ranges::find_if(sources, [](const NamedGraph& source) {
    const Graph& graph = source.graph;
    return InputFor(graph, Role::kTokens) != kNone &&
           std::ranges::all_of(graph.inputs, [&](ValueId id) {
             const Role role = RoleOf(graph, id);
             return role != Role::kNamed && role != Role::kState &&
                    graph.values[id].shape == Shape(2, kOpenDimension);
           });
  });
  return found != sources.end() && FindDecoder(sources, Role::kEncoderOutput) != nullptr
             ? &found->graph
             : nullptr;
}

Result<TextToTextConfig> ReadTextToTextConfig(std::span<const Path> folders) {
  HEARTH_ASSIGN(const Settings model, Settings::Read(folders, "config.json"));
  HEARTH_ASSIGN(const Settings generation, FindGenerationConfig(folders));
  HEARTH_ASSIGN(int positions, model.Count("max_position_embeddings", 0));
  positions = std::min(positions, kMaxContextLength);
  for (const char* key : {"decoder_start_token_id", "bos_token_id"}) {
    for (const Settings* settings : {&generation, &model}) {
      if ((*settings)[key].is_null()) continue;
      HEARTH_ASSIGN(const int start, settings->Count(key, 0));
      return TextToTextConfig{start, positions > 0 ? positions : kRelativeEncoderTokens,
                              positions > 0 ? positions : kRelativeContext};
    }
  }
  return Fail(ErrorCode::kNotFound, "no config.json gives its decoder_start_token_id");
}

}  // namespace hearth
