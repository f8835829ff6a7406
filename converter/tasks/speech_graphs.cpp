#include "converter/tasks/speech_graphs.h"

#include <algorithm>

#include "converter/graph/kv_state.h"
#include "converter/graph/sample_inputs.h"
#include "converter/lift/decoder_inputs.h"
#include "converter/lift/encoder_output.h"
#include "converter/passes/passes.h"
#include "engine/model/speech_model.h"

namespace hearth {
namespace {

// Every Whisper decoder has this many positions.
constexpr int kSpeechContext = 448;

std::string NameOf(std::string_view part) { return fmt::format("{}{}", kSpeechGraphPrefix, part); }

Role SpeechRoleOf(const Graph& graph, ValueId id) {
  const Value& input = graph.values[id];
  const Role role = RoleOf(graph, id);
  if (role == Role::kState && input.shape && input.shape->size() == 3) return Role::kEncoderOutput;
  return role;
}

ValueId InputFor(const Graph& graph, Role role) {
  const auto found =
      std::ranges::find(graph.inputs, role, [&](ValueId id) { return SpeechRoleOf(graph, id); });
  return found == graph.inputs.end() ? kNone : *found;
}

// Prefers a separate decoder file to a merged one.
const Graph* FindDecoder(std::span<const NamedGraph> sources, Role reads) {
  const Graph* found = nullptr;
  for (const auto& [name, graph] : sources) {
    if (InputFor(graph, Role::kTokens) == kNone || InputFor(graph, reads) == kNone) continue;
    if (found == nullptr || InputFor(*found, Role::kOnes) != kNone) found = &graph;
  }
  return found;
}

const Graph* FindEncoder(std::span<const NamedGraph> sources) {
  const auto found = std::ranges::find_if(sources, [](const NamedGraph& source) {
    return source.graph.inputs.size() == 1 && InputFor(source.graph, Role::kEncoderOutput) != kNone;
  });
  return found == sources.end() ? nullptr : &found->graph;
}

// Only the branch with or without a past, if it has both, and only the inputs that this reads.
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

class SpeechPlanner {
 public:
  SpeechPlanner(SpeechInfo info, const CompileOptions& options, PackagePlan& plan, Report& report)
      : info_(std::move(info)), options_(options), plan_(plan), report_(report) {}

  Result<std::vector<NamedGraph>> Run(std::span<const NamedGraph> sources) {
    HEARTH_TRY(AddEncoder(*FindEncoder(sources)));
    HEARTH_ASSIGN(const Graph first, OneBranch(*FindDecoder(sources, Role::kEncoderOutput), false));
    if (report_.ok()) HEARTH_TRY(AddFusedDecoder(first));
    if (report_.ok() && !is_fused_) {
      const Graph* step = FindDecoder(sources, Role::kState);
      HEARTH_REQUIRE(step != nullptr,
                     "the decoder stays on the generic path, where it needs its graph with a past");
      HEARTH_ASSIGN(const Graph later, OneBranch(*step, true));
      HEARTH_TRY(AddGenericDecoders(first, later));
    }
    report_.fused = is_fused_;
    report_.context_length = generation_.context_length;
    plan_.description().tasks.push_back(task_);
    plan_.description().speech = info_;
    plan_.description().generation = generation_;
    return std::move(references_);
  }

 private:
  Result<int> Add(const Graph& graph, GraphKind kind, std::string_view part) {
    const std::vector<Part> parts = FindParts(graph);
    report_.parts.insert(report_.parts.end(), parts.begin(), parts.end());
    return plan_.Add(graph, kind, NameOf(part));
  }

  // Fixes the input at one audio window and drops any other outputs, so that every shape is known.
  Status AddEncoder(Graph graph) {
    std::optional<Shape>& shape = graph.values[graph.inputs[0]].shape;
    const Shape declared = shape.value_or(Shape(3));
    if (declared[1] != kOpenDimension) info_.mel_bins = static_cast<int>(declared[1]);
    HEARTH_REQUIRE(info_.mel_bins > 0,
                   "neither the encoder nor config.json's num_mel_bins gives the features' size");
    HEARTH_REQUIRE(declared[2] == kOpenDimension || declared[2] == kWindowFrames,
                   "the encoder takes {} frames, not {}", declared[2], kWindowFrames);
    shape = {1, info_.mel_bins, kWindowFrames};
    graph.outputs.resize(1);
    graph.output_names.resize(1);
    RemoveDeadNodes(graph);
    references_.push_back({NameOf("encoder"), graph});
    HEARTH_TRY(DropFloatCasts(graph));
    HEARTH_ASSIGN(graph, CompilePart(std::move(graph), options_, report_, /*fixed_shapes=*/true));
    if (!report_.ok()) return {};
    const Shape states = graph.values[graph.outputs[0]].shape.value_or(Shape());
    HEARTH_REQUIRE(
        states.size() == 3 && states[1] == kEncoderPositions && states[2] <= kMaxDimension,
        "the encoder gives {}, not {} states", Describe(states), kEncoderPositions);
    info_.state_width = static_cast<int>(states[2]);
    RemoveDeadNodes(graph);
    HEARTH_ASSIGN(task_.encoder, Add(graph, GraphKind::kGeneric, "encoder"));
    return {};
  }

  Status AddFusedDecoder(const Graph& source) {
    // A decoder with a fixed number of tokens is not expected to lift.
    const std::optional<Shape>& tokens = source.values[InputFor(source, Role::kTokens)].shape;
    if (tokens && !tokens->empty() && tokens->back() != kOpenDimension) return {};
    Graph graph = source;
    const ValueId states = InputFor(graph, Role::kEncoderOutput);
    HEARTH_REQUIRE(states != kNone, "the decoder does not read the encoder's states");
    graph.values[states].shape = {kOpenDimension, kOpenDimension, info_.state_width};
    HEARTH_ASSIGN(std::optional<LiftedDecoder> lifted,
                  CompileCrossDecoder(std::move(graph), states, kSpeechContext, options_, report_));
    if (!lifted) return {};
    Graph& decoder = lifted->graph;
    const Graph cross_kv = SplitOffCrossKv(decoder);
    HEARTH_ASSIGN(task_.first, Add(cross_kv, GraphKind::kFused, "memory"));
    HEARTH_ASSIGN(task_.main, Add(decoder, GraphKind::kFused, "decoder"));
    generation_ = {.context_length = lifted->context_length,
                   .kv_type = KvTypeFor(options_.quantization),
                   .vocabulary_size = decoder.values[decoder.outputs[0]].rows->width};
    references_.push_back({NameOf("decoder"), source});
    is_fused_ = true;
    return {};
  }

  Result<int> AddGeneric(const Graph& source, std::string_view part) {
    HEARTH_ASSIGN(const Graph graph, CompilePart(source, options_, report_));
    if (!report_.ok()) return kNone;
    HEARTH_ASSIGN(const size_t logits, FindLogits(graph));
    const Shape shape = graph.values[graph.outputs[logits]].shape.value_or(Shape());
    if (!shape.empty()) generation_.vocabulary_size = static_cast<int>(shape.back());
    HEARTH_ASSIGN(const int index, Add(graph, GraphKind::kGeneric, part));
    SetSpeechRoles(source, plan_.description().graphs[index]);
    references_.push_back({NameOf(part), source});
    return index;
  }

  Status AddGenericDecoders(const Graph& first, const Graph& step) {
    generation_.kv_type = KvType::kF32;
    HEARTH_ASSIGN(task_.first, AddGeneric(first, "first"));
    HEARTH_ASSIGN(task_.main, AddGeneric(step, "step"));
    if (!report_.ok()) return {};
    const GraphInfo& graph = plan_.description().graphs[task_.main];
    generation_.context_length =
        SlotsOf(graph.inputs, graph.values).value_or(kSpeechContext - 1) + 1;
    return {};
  }

  SpeechInfo info_;
  TaskInfo task_{Task::kTranscribe};
  const CompileOptions& options_;
  PackagePlan& plan_;
  Report& report_;
  GenerationInfo generation_;
  bool is_fused_ = false;
  std::vector<NamedGraph> references_;
};

}  // namespace

bool HasSpeechGraphs(std::span<const NamedGraph> sources) {
  return FindEncoder(sources) != nullptr && FindDecoder(sources, Role::kEncoderOutput) != nullptr;
}

Result<std::vector<NamedGraph>> PlanSpeech(std::span<const NamedGraph> sources, SpeechInfo info,
                                           const CompileOptions& options, PackagePlan& plan,
                                           Report& report) {
  return SpeechPlanner(std::move(info), options, plan, report).Run(sources);
}

void SetSpeechRoles(const Graph& source, GraphInfo& graph) {
  if (InputFor(source, Role::kTokens) == kNone) return;
  for (size_t index = 0; index < source.inputs.size(); ++index) {
    graph.inputs[index].role = SpeechRoleOf(source, source.inputs[index]);
  }
  const size_t logits = FindLogits(source).value_or(0);
  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    Port& port = graph.outputs[index];
    const bool is_state = port.name.ends_with("key") || port.name.ends_with("value");
    port.role = index == logits ? Role::kLogits : is_state ? Role::kState : Role::kNamed;
  }
}

}  // namespace hearth
