#include "converter/tasks/speech_graphs.h"

#include <algorithm>

#include "converter/graph/kv_state.h"
#include "converter/passes/passes.h"
#include "converter/tasks/encoder_decoder.h"
#include "converter/tasks/gpu_parts.h"
#include "engine/model/speech_model.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

// Every Whisper decoder has this many positions.
constexpr int kSpeechContext = 448;

std::string NameOf(std::string_view part) { return fmt::format("{}{}", kSpeechGraphPrefix, part); }

const Graph* FindEncoder(std::span<const NamedGraph> sources) {
  const auto found = std::ranges::find_if(sources, [](const NamedGraph& source) {
    return source.graph.inputs.size() == 1 && InputFor(source.graph, Role::kEncoderOutput) != kNone;
  });
  return found == sources.end() ? nullptr : &found->graph;
}

// Half of the silent rows are spread over the audio window, and half are its very last positions.
// Given only the first positions, the decoder does not find the audio's end, and repeats its text.
int PositionOfShortRow(int row) {
  constexpr int kSpread = (kShortPositions - kShortLeadingPositions) / 2;
  constexpr int kBetween = kEncoderPositions - kSpread - 1 - kShortLeadingPositions;
  if (row < kShortLeadingPositions) return row;
  if (row >= kShortPositions - kSpread) return kEncoderPositions - kShortPositions + row;
  return kShortLeadingPositions + (row - kShortLeadingPositions + 1) * kBetween / kSpread;
}

// Makes `source` the short encoder, by giving it only some rows of its table of positions. The
// table is found in `compiled`, where whatever computes it has been folded. Returns false if no
// such table is added to anything.
bool Shorten(Graph& source, const Graph& compiled, int64_t width) {
  for (const Node& add : compiled.nodes) {
    for (size_t input = 0; add.op == "Add" && input < add.inputs.size(); ++input) {
      const auto& table = compiled.values[add.inputs[input]].constant;
      const auto same = std::ranges::find(source.nodes, add.origin, &Node::origin);
      if (!table || table->size() != kEncoderPositions * width || same == source.nodes.end() ||
          same->op != "Add") {
        continue;
      }
      const std::vector<float> all = table->Floats();
      std::vector<float> rows;
      for (int row = 0; row < kShortPositions; ++row)
        std::copy_n(&all[PositionOfShortRow(row) * width], width, std::back_inserter(rows));
      const auto kept = std::make_shared<const Constant>(
          Constant::Of(ElementType::kFloat32, {kShortPositions, width}, std::move(rows)));
      same->inputs[input] = source.Add(
          {.name = "short_positions", .type = kept->type, .shape = kept->shape, .constant = kept});
      source.values[source.inputs[0]].shape->back() = kShortFrames;
      RemoveDeadNodes(source);
      return true;
    }
  }
  return false;
}

class SpeechPlanner {
 public:
  SpeechPlanner(SpeechInfo info, const CompileOptions& options, Planned& planned, Report& report)
      : info_(std::move(info)),
        options_(options),
        plan_(planned.plan),
        gpu_encoder_(planned.gpu_encoder),
        report_(report) {}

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
    if (is_fused_ && short_encoder_) HEARTH_TRY(AddShortEncoder(std::move(*short_encoder_)));
    report_.fused = is_fused_;
    report_.context_length = generation_.context_length;
    plan_.description().tasks.push_back(task_);
    plan_.description().speech = info_;
    plan_.description().generation = generation_;
    return std::move(references_);
  }

 private:
  Result<int> Add(const Graph& graph, GraphKind kind, std::string_view part) {
    return AddGraph(graph, kind, NameOf(part), plan_, report_);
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
    KeepFirstOutput(graph);
    references_.push_back({NameOf("encoder"), graph});
    HEARTH_TRY(DropFloatCasts(graph));
    Graph source = graph;
    HEARTH_ASSIGN(graph, CompilePart(std::move(graph), options_, report_, /*fixed_shapes=*/true));
    if (!report_.ok()) return {};
    const Shape states = graph.values[graph.outputs[0]].shape.value_or(Shape());
    HEARTH_REQUIRE(
        states.size() == 3 && states[1] == kEncoderPositions && states[2] <= kMaxDimension,
        "the encoder gives {}, not {} states", Describe(states), kEncoderPositions);
    info_.state_width = static_cast<int>(states[2]);
    RemoveDeadNodes(graph);
    HEARTH_ASSIGN(task_.encoder, Add(graph, GraphKind::kGeneric, "encoder"));
    gpu_encoder_ = ReportEncoderOnGpu(graph, "an audio window", options_);
    // It only approximates the model, so a package that is to be exact does without.
    if (options_.quantization != Quantization::kF32 && Shorten(source, graph, states[2]))
      short_encoder_ = std::move(source);
    return {};
  }

  // An export that has its length written into its nodes gets none.
  Status AddShortEncoder(Graph source) {
    Diagnostics trial;
    Result<Graph> graph = CompilePart(std::move(source), options_, trial, /*fixed_shapes=*/true);
    if (!graph || !trial.ok() ||
        graph->values[graph->outputs[0]].shape != Shape{1, kShortPositions, info_.state_width}) {
      return {};
    }
    RemoveDeadNodes(*graph);
    HEARTH_TRY(plan_.Add(*graph, GraphKind::kGeneric, std::string(kShortEncoderGraph)));
    return {};
  }

  Status AddFusedDecoder(const Graph& source) {
    HEARTH_ASSIGN(const std::optional<CrossDecoder> lifted,
                  LiftCrossDecoder(source, info_.state_width, kSpeechContext, options_, report_));
    if (!lifted) return {};
    HEARTH_ASSIGN(task_.first, Add(lifted->cross_kv, GraphKind::kFused, "memory"));
    HEARTH_ASSIGN(task_.main, Add(lifted->decoder, GraphKind::kFused, "decoder"));
    CheckAlignmentHeads(lifted->decoder);
    generation_ = lifted->generation;
    references_.push_back({NameOf("decoder"), source});
    is_fused_ = true;
    return {};
  }

  // A distilled model may still list the heads of the model that it learned from.
  void CheckAlignmentHeads(const Graph& decoder) {
    std::vector<int64_t> heads;
    for (const Node& node : decoder.nodes) {
      if (node.op == op::kCrossAttention) heads.push_back(node.Int("kv_heads", 0));
    }
    std::vector<int>& listed = info_.alignment_heads;
    for (size_t at = 0; at < listed.size(); at += 2) {
      if (listed[at] < std::ssize(heads) && listed[at + 1] < heads[listed[at]]) continue;
      report_.warnings.push_back(
          fmt::format("alignment_heads lists [{}, {}], which the decoder lacks, so words are timed "
                      "with all heads of its later layers",
                      listed[at], listed[at + 1]));
      return listed.clear();
    }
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
  std::optional<GpuEncoderReport>& gpu_encoder_;
  Report& report_;
  GenerationInfo generation_;
  bool is_fused_ = false;
  std::optional<Graph> short_encoder_;  // Not yet compiled.
  std::vector<NamedGraph> references_;
};

}  // namespace

bool HasSpeechGraphs(std::span<const NamedGraph> sources) {
  return FindEncoder(sources) != nullptr && FindDecoder(sources, Role::kEncoderOutput) != nullptr;
}

Result<std::vector<NamedGraph>> PlanSpeech(std::span<const NamedGraph> sources, SpeechInfo info,
                                           const CompileOptions& options, Planned& planned,
                                           Report& report) {
  return SpeechPlanner(std::move(info), options, planned, report).Run(sources);
}

void SetSpeechRoles(const Graph& source, GraphInfo& graph) {
  if (InputFor(source, Role::kTokens) == kNone) return;
  for (size_t index = 0; index < source.inputs.size(); ++index) {
    graph.inputs[index].role = CrossRoleOf(source, source.inputs[index]);
  }
  const size_t logits = FindLogits(source).value_or(0);
  for (size_t index = 0; index < graph.outputs.size(); ++index) {
    Port& port = graph.outputs[index];
    const bool is_state = port.name.ends_with("key") || port.name.ends_with("value");
    port.role = index == logits ? Role::kLogits : is_state ? Role::kState : Role::kNamed;
  }
}

}  // namespace hearth
