#include "converter/tasks/plan_graphs.h"

#include <algorithm>
#include <cmath>

#include "converter/graph/sample_inputs.h"
#include "converter/passes/passes.h"
#include "converter/passes/source_program.h"
#include "converter/tasks/encoder_decoder.h"
#include "converter/tasks/gpu_parts.h"
#include "converter/tasks/image_input.h"
#include "converter/tasks/picture_files.h"
#include "converter/tasks/picture_graphs.h"
#include "converter/tasks/speech_files.h"
#include "converter/tasks/speech_graphs.h"
#include "converter/tasks/text_encoders.h"
#include "converter/text/generation_config.h"
#include "converter/voice/plan_voice.h"
#include "engine/fused/plan/fused_program.h"
#include "engine/generic/generic_run.h"
#include "engine/generic/state_layout.h"
#include "engine/model/speech_model.h"

namespace hearth {
namespace {

void SetRoles(std::span<const Role> roles, std::span<Port> ports) {
  for (size_t index = 0; index < ports.size(); ++index) ports[index].role = roles[index];
}

class Planner {
 public:
  Planner(bool several, std::span<const Path> folders, const CompileOptions& options,
          Report& report)
      : folders_(folders), options_(options), report_(report), planned_{PackagePlan(several)} {}

  Planned Take() { return std::move(planned_); }

  Status PlanOne(Graph source) {
    HEARTH_ASSIGN(Compiled compiled, Compile(std::move(source), options_, report_));
    report_.fused = compiled.kind == GraphKind::kFused;
    report_.context_length = compiled.context_length;
    report_.kv_bytes_per_token = compiled.kv_bytes_per_token;
    if (compiled.generates) description().tasks.push_back({Task::kGenerate});
    if (!report_.ok()) return {};
    planned_.references.push_back({"", std::move(compiled.reference)});
    const Graph& graph = compiled.graph;
    report_.parts = FindParts(graph);
    ExpectAnswers(graph, compiled.generates ? "" : "main");
    if (compiled.kind == GraphKind::kFused) {
      HEARTH_TRY(planned_.plan.Add(graph, GraphKind::kFused, "decoder"));
      return DescribeFusedDecoder(graph.values[graph.outputs[0]].rows->width,
                                  compiled.context_length);
    }
    HEARTH_TRY(planned_.plan.Add(graph, GraphKind::kGeneric, "main"));
    if (compiled.generic_decoder)
      HEARTH_TRY(DescribeGenericDecoder(*compiled.generic_decoder, compiled.context_length));
    GraphInfo& info = description().graphs[0];
    if (!compiled.generates) HEARTH_TRY(DescribeTextEncoder(graph, info));
    if (description().tasks.empty() && description().why_no_task.empty())
      description().why_no_task = compiled.why_not_generating;
    const auto has_four_axes = [&](ValueId id) {
      return graph.values[id].shape.value_or(Shape()).size() == 4;
    };
    if (!compiled.generates && std::ranges::any_of(graph.inputs, has_four_axes))
      description().image_input = ReadImageInput(folders_);
    for (const Port& port : info.inputs) {
      report_.inputs.emplace_back(port.name, Describe(info.values[port.value]));
    }
    return CheckPrograms();
  }

  Status PlanSeveral(const std::vector<NamedGraph>& sources) {
    std::string& why_not = description().why_no_task;
    if (options_.embedding.graph_only) {
      why_not = "it was converted with --pooling none";
    } else if (const std::optional<VisionGraphs> graphs = FindVisionGraphs(sources)) {
      Result<TokenDecoder> decoder = JoinEmbedding(*graphs, folders_, options_);
      if (decoder) return PlanWithPictures(std::move(*decoder), *graphs->encoder);
      why_not = decoder.error().message;
    } else if (const Graph* encoder = FindSourceEncoder(sources)) {
      HEARTH_TRY(PlanTextToText(*encoder, *FindDecoder(sources, Role::kEncoderOutput)));
      if (why_not.empty()) return {};
    }
    return PlanParts(sources);
  }

 private:
  PackageDescription& description() { return planned_.plan.description(); }

  // An encoder's weights get 8 bits by default, as a decoder's do.
  CompileOptions EncoderOptions() const {
    CompileOptions options = options_;
    if (options.quantization == Quantization::kAuto) options.quantization = Quantization::kQ8;
    return options;
  }

  Status PlanWithPictures(TokenDecoder decoder, const NamedGraph& encoder) {
    HEARTH_TRY(PlanOne(std::move(decoder.graph)));
    if (!report_.ok()) return {};
    const Status added = decoder.takes_rows.and_then([&] { return AddVisionEncoder(encoder); });
    if (!added) {
      report_.warnings.push_back(
          "the vision encoder is left out, so the package takes only text: " +
          added.error().message);
    }
    return {};
  }

  Status AddVisionEncoder(const NamedGraph& source) {
    HEARTH_REQUIRE(report_.fused, "the decoder is not on the fused path");
    HEARTH_REQUIRE(text_.has_value(), "there is no tokenizer.json");
    HEARTH_ASSIGN(PictureInfo info, ReadPictureFiles(folders_, *text_));
    const int stated_rows = std::exchange(info.tile_rows, 1);
    HEARTH_REQUIRE(info.valid(), "its processor's sizes, {} and {}, are out of range", info.edge,
                   info.tile_size);
    HEARTH_ASSIGN(const Graph reference, ForOneTile(source.graph, info.tile_size));
    Graph graph = reference;
    HEARTH_TRY(AssumeNoPadding(graph, options_));
    HEARTH_TRY(DropFloatCasts(graph));
    // Nothing calibrates it, and at 4 bits SmolVLM's rows would be off by a quarter.
    CompileOptions options = options_;
    if (options.quantization != Quantization::kF32) options.quantization = Quantization::kQ8;
    HEARTH_ASSIGN(graph, CompilePart(std::move(graph), options, report_, /*fixed_shapes=*/true));
    if (!report_.ok()) return {};
    RemoveDeadNodes(graph);
    HEARTH_ASSIGN(const FusedProgram decoder,
                  FusedProgram::Build(description(), description().graphs[0], nullptr));
    const Shape rows =
        graph.values[graph.outputs[0]].shape.value_or(Shape{stated_rows, decoder.row_width});
    HEARTH_REQUIRE(rows.size() >= 2 && decoder.row_width > 0 && rows.back() == decoder.row_width,
                   "its vision encoder gives {}, which are not the decoder's only embeddings",
                   Describe(rows));
    info.tile_rows = static_cast<int>(std::min(rows.end()[-2], kMaxDimension));
    HEARTH_REQUIRE(info.valid() && (stated_rows == 0 || stated_rows == info.tile_rows),
                   "its vision encoder gives {} rows, and its processor's image_seq_len is {}",
                   info.tile_rows, stated_rows);
    HEARTH_ASSIGN(description().tasks[0].encoder,
                  AddGraph(graph, GraphKind::kGeneric, source.name, planned_.plan, report_));
    description().pictures = std::move(info);
    planned_.gpu_encoder = ReportEncoderOnGpu(graph, "a tile", options);
    planned_.references.push_back({source.name, reference});
    return CheckPrograms();
  }

  // Sets why_no_task, and plans nothing, if the package cannot generate.
  Status PlanTextToText(Graph encoder, const Graph& either_decoder) {
    const Result<TextToTextConfig> config = ReadTextToTextConfig(folders_);
    if (!config) {
      description().why_no_task = config.error().message;
      return {};
    }
    const CompileOptions options = EncoderOptions();
    KeepFirstOutput(encoder);
    HEARTH_ASSIGN(const Graph compiled, CompilePart(encoder, options, report_));
    if (!report_.ok()) return {};
    const Shape states = compiled.values[compiled.outputs[0]].shape.value_or(Shape());
    HEARTH_REQUIRE(states.size() == 3 && states[2] <= kMaxDimension, "the encoder gives {}",
                   Describe(states));
    HEARTH_ASSIGN(Graph source, OneBranch(either_decoder, /*with_past=*/false));
    HEARTH_ASSIGN(const std::optional<CrossDecoder> lifted,
                  LiftCrossDecoder(source, static_cast<int>(states[2]), config->context_length,
                                   options, report_));
    if (!lifted) {
      description().why_no_task = "its decoder cannot be lifted to the fused path";
      return {};
    }
    TaskInfo task{Task::kGenerate};
    HEARTH_ASSIGN(task.main,
                  AddGraph(lifted->decoder, GraphKind::kFused, "decoder", planned_.plan, report_));
    HEARTH_ASSIGN(task.first, AddGraph(lifted->cross_kv, GraphKind::kFused, "cross_kv",
                                       planned_.plan, report_));
    HEARTH_ASSIGN(task.encoder,
                  AddGraph(compiled, GraphKind::kGeneric, "encoder", planned_.plan, report_));
    description().tasks.push_back(task);
    planned_.gpu_encoder =
        ReportEncoderOnGpu(compiled, fmt::format("a text of {} tokens", kSampleLength), options);
    std::vector<Port>& inputs = description().graphs[task.encoder].inputs;
    for (size_t at = 0; at < inputs.size(); ++at)
      inputs[at].role = RoleOf(encoder, encoder.inputs[at]);
    planned_.references = {{"", std::move(source)}, {"encoder", std::move(encoder)}};
    ExpectAnswers(lifted->decoder, "");
    return DescribeTextToText(lifted->generation, *config);
  }

  Status DescribeTextToText(const GenerationInfo& lifted, const TextToTextConfig& config) {
    HEARTH_REQUIRE(config.start_token < lifted.vocabulary_size,
                   "its decoder_start_token_id {} is outside the vocabulary", config.start_token);
    HEARTH_TRY(DescribeGeneration(lifted.vocabulary_size, lifted.context_length, lifted.kv_type));
    description().generation->start_token = config.start_token;
    description().generation->encoder_tokens = config.encoder_tokens;
    report_.fused = true;
    report_.context_length = lifted.context_length;
    HEARTH_ASSIGN(const CrossPrograms programs,
                  CrossPrograms::Build(description(), description().tasks[0], nullptr));
    NoteKvBytes(programs.decoder, lifted.kv_type);
    return CheckPrograms();
  }

  // The graphs that transcribe are added first, so that they decide the formats of shared weights.
  Status PlanParts(const std::vector<NamedGraph>& sources) {
    std::vector<Graph> compiled;
    HEARTH_ASSIGN(const std::optional<SpeechInfo> speech, FindSpeech(sources));
    const CompileOptions options = speech ? EncoderOptions() : options_;
    for (const auto& [name, graph] : sources) {
      const size_t known = report_.problems.size();
      HEARTH_ASSIGN(compiled.emplace_back(), CompilePart(graph, options, report_));
      for (Problem& problem : std::span(report_.problems).subspan(known))
        problem.reason += " (in " + name + ")";
    }
    if (!report_.ok()) return {};
    if (speech) {
      HEARTH_ASSIGN(planned_.references, PlanSpeech(sources, *speech, options, planned_, report_));
      HEARTH_TRY(AddText());
      if (report_.ok()) HEARTH_TRY(DescribeTranscription());
      ExpectAnswers(planned_.references[0].graph, planned_.references[0].name);
    } else {
      ExpectAnswers(compiled[0], sources[0].name);
      planned_.references = sources;
    }
    for (size_t index = 0; index < sources.size(); ++index) {
      HEARTH_TRY(planned_.plan.Add(compiled[index], GraphKind::kGeneric, sources[index].name));
      report_.graphs.push_back(sources[index].name);
      if (speech) SetSpeechRoles(sources[index].graph, description().graphs.back());
      if (!speech) std::ranges::copy(FindParts(compiled[index]), std::back_inserter(report_.parts));
    }
    return report_.ok() ? CheckPrograms() : Status();
  }

  // Reserves the package's known answers, which are computed once it is written. `name` is the
  // graph that gets made-up inputs for them. It is empty for a decoder, which gets tokens.
  void ExpectAnswers(const Graph& graph, const std::string& name) {
    // Where values are rounded, the smallest difference between two CPUs grows to the size of that
    // rounding.
    const bool quantizes = description().speech
                               ? options_.quantization != Quantization::kF32
                               : std::ranges::any_of(graph.values, [](const Value& value) {
                                   return value.format.has_value();
                                 });
    const bool is_precise = !quantizes && !RoundsValues(graph);
    KnownAnswers known{
        name, {}, is_precise ? 0.01f : 0.25f, std::vector<float>(kKnownAnswers, NAN)};
    const std::map<ValueId, Shape> shapes = SampleShapes(graph);
    for (const ValueId id : name.empty() ? std::vector<ValueId>() : graph.inputs) {
      if (!shapes.contains(id)) return;
      known.inputs.push_back(SampleRuleFor(graph, id, shapes.at(id)));
    }
    const auto is_random = [&](const Node& node) {
      const Result<CheckedNode> checked = options_.operators.Check(node);
      return checked && !checked->repeatable();
    };
    if (std::ranges::none_of(graph.nodes, is_random))
      description().known_answers = std::move(known);
  }

  Status DescribeTextEncoder(const Graph& graph, GraphInfo& info) {
    HEARTH_ASSIGN(std::optional<FoundEncoder> found,
                  FindTextEncoder(graph, folders_, options_, report_, description().why_no_task));
    if (!found) return {};
    SetRoles(found->roles, info.inputs);
    if (found->task == Task::kEmbed) report_.embedding_width = found->info.width;
    report_.context_length = found->info.max_tokens;
    description().tasks.push_back({found->task});
    description().embedding = std::move(found->info);
    description().text = planned_.Keep(std::move(found->text.bytes));
    return {};
  }

  Result<std::optional<SpeechInfo>> FindSpeech(std::span<const NamedGraph> sources) {
    if (!HasSpeechGraphs(sources)) return std::nullopt;
    HEARTH_ASSIGN(std::optional<SpeechInfo> speech, ReadSpeechFiles(folders_));
    if (speech) return speech;
    description().why_no_task = "it was converted without Whisper's tokenizer.json";
    report_.warnings.push_back(
        fmt::format("there is no tokenizer.json of Whisper's in {} or the folder above, so the "
                    "package runs its graphs, but does not transcribe",
                    folders_[0].string()));
    return std::nullopt;
  }

  Status AddText() {
    HEARTH_ASSIGN(text_, CompileText(folders_));
    if (text_) {
      HEARTH_TRY(text_->decodes);
      description().text = planned_.Keep(text_->bytes);
      std::ranges::copy(text_->warnings, std::back_inserter(report_.warnings));
    } else {
      report_.warnings.push_back(
          fmt::format("there is no tokenizer.json in {} or the folder above, so the package takes "
                      "only token ids",
                      folders_[0].string()));
    }
    return {};
  }

  Status DescribeTranscription() {
    GenerationInfo& generation = *description().generation;
    HEARTH_ASSIGN(generation.defaults, ReadSpeechDefaults(folders_, generation.vocabulary_size,
                                                          generation.context_length));
    return {};
  }

  Status DescribeGeneration(int vocabulary, int context_length, KvType kv_type) {
    HEARTH_TRY(AddText());
    HEARTH_ASSIGN(
        GenerationDefaults defaults,
        ReadGenerationDefaults(folders_, vocabulary, context_length, text_ ? &*text_ : nullptr));
    description().generation = {context_length, kv_type, std::move(defaults)};
    return {};
  }

  void NoteKvBytes(const FusedProgram& decoder, KvType type) {
    const SequenceLayout layout = decoder.Layout(type);
    report_.kv_bytes_per_token = (layout.page_bytes + layout.window_page_bytes) / kPageTokens;
    report_.state_bytes = layout.state_bytes;
  }

  Status DescribeFusedDecoder(int vocabulary, int context_length) {
    const KvType kv_type = KvTypeFor(options_.quantization);
    HEARTH_TRY(DescribeGeneration(vocabulary, context_length, kv_type));
    HEARTH_ASSIGN(const FusedProgram program,
                  FusedProgram::Build(description(), description().graphs[0], nullptr));
    description().generation->recomputes_at_switch =
        options_.config.is_checkpoint && program.short_context > 0;
    NoteKvBytes(program, kv_type);
    return program.CheckDecoder(/*has_cross_attention=*/false);
  }

  Status DescribeGenericDecoder(const GenericDecoderInfo& decoder, int context_length) {
    HEARTH_TRY(DescribeGeneration(decoder.vocabulary_size, context_length, KvType::kF32));
    description().generation->vocabulary_size = decoder.vocabulary_size;
    description().generation->states = decoder.states;
    SetRoles(decoder.inputs, description().graphs[0].inputs);
    SetRoles(decoder.outputs, description().graphs[0].outputs);
    HEARTH_ASSIGN(const StateLayout layout, StateLayout::Of(decoder.states));
    report_.kv_bytes_per_token = layout.sequence().page_bytes / kPageTokens;
    report_.state_bytes = layout.sequence().state_bytes;
    description().generation->step_tokens = decoder.step_tokens;
    return {};
  }

  Status CheckPrograms() {
    const std::vector<GraphInfo>& graphs = description().graphs;
    std::vector<GenericProgram> programs(graphs.size());
    std::vector<const GenericProgram*> built(graphs.size());
    for (size_t index = 0; index < graphs.size(); ++index) {
      if (graphs[index].kind != GraphKind::kGeneric) continue;
      HEARTH_ASSIGN(programs[index],
                    GenericProgram::Build(graphs[index], options_.operators, nullptr));
      built[index] = &programs[index];
    }
    if (description().Find(Task::kTranscribe) == nullptr) return {};
    HEARTH_ASSIGN(const SpeechModel speech, SpeechModel::Build(description(), built, nullptr));
    if (speech.fused) NoteKvBytes(speech.fused->decoder, speech.generation.kv_type);
    return {};
  }

  const std::span<const Path> folders_;
  const CompileOptions& options_;
  Report& report_;
  Planned planned_;
  std::optional<CompiledText> text_;
};

Planned DeclareTasks(Planned planned, Report& report) {
  PackageDescription& description = planned.plan.description();
  for (const TaskInfo& task : description.tasks) report.tasks.push_back(task.task);
  if (description.why_no_task.empty())
    description.why_no_task = "its inputs and outputs are not those of a task that Hearth knows";
  if (!description.tasks.empty()) description.why_no_task.clear();
  report.why_no_task = description.why_no_task;
  report.takes_pictures = description.pictures.has_value();
  return planned;
}

}  // namespace

Result<Planned> PlanGraphs(std::vector<NamedGraph> sources, std::span<const Path> folders,
                           const CompileOptions& options, Report& report) {
  HEARTH_ASSIGN(std::optional<Planned> voice, PlanVoice(sources, folders, options, report));
  if (voice) return DeclareTasks(std::move(*voice), report);
  Planner planner(sources.size() > 1, folders, options, report);
  HEARTH_TRY(sources.size() > 1 ? planner.PlanSeveral(sources)
                                : planner.PlanOne(std::move(sources[0].graph)));
  Planned planned = planner.Take();
  HEARTH_REQUIRE(
      !report.ok() || !options.embedding.asks_to_embed() || planned.plan.description().embedding,
      "--pooling, --max-tokens and --normalize are for an encoder that has a tokenizer.json, takes "
      "only a text's ids, "
      "masks and positions, and gives last_hidden_state or token_embeddings");
  return DeclareTasks(std::move(planned), report);
}

}  // namespace hearth
