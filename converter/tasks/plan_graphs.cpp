#include "converter/tasks/plan_graphs.h"

#include <algorithm>
#include <cmath>

#include "converter/graph/sample_inputs.h"
#include "converter/passes/source_program.h"
#include "converter/tasks/speech_files.h"
#include "converter/tasks/speech_graphs.h"
#include "converter/tasks/text_encoders.h"
#include "converter/text/generation_config.h"
#include "converter/voice/plan_voice.h"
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
    for (const Port& port : info.inputs) {
      report_.inputs.emplace_back(port.name, Describe(info.values[port.value]));
    }
    return CheckPrograms();
  }

  // The graphs that transcribe are added first, so that they decide the formats of shared weights.
  Status PlanSeveral(const std::vector<NamedGraph>& sources) {
    std::vector<Graph> compiled;
    HEARTH_ASSIGN(const std::optional<SpeechInfo> speech, FindSpeech(sources));
    CompileOptions options = options_;
    if (speech && options.quantization == Quantization::kAuto)
      options.quantization = Quantization::kQ8;
    for (const auto& [name, graph] : sources) {
      const size_t known = report_.problems.size();
      HEARTH_ASSIGN(compiled.emplace_back(), CompilePart(graph, options, report_));
      for (Problem& problem : std::span(report_.problems).subspan(known))
        problem.reason += " (in " + name + ")";
    }
    if (!report_.ok()) return {};
    if (speech) {
      HEARTH_ASSIGN(planned_.references,
                    PlanSpeech(sources, *speech, options, planned_.plan, report_));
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

 private:
  PackageDescription& description() { return planned_.plan.description(); }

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
  if (description.tasks.empty() && description.why_no_task.empty())
    description.why_no_task = "its inputs and outputs are not those of a task that Hearth knows";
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
