#include "converter/voice/plan_voice.h"

#include <cmath>

#include "converter/graph/sample_inputs.h"
#include "converter/voice/voice_source.h"
#include "engine/generic/generic_run.h"

namespace hearth {
namespace {

// The graph's noise is the same in each run that has no seed. Rounded weights get no known answers,
// because a phoneme may last a frame longer on another CPU.
std::optional<KnownAnswers> ExpectPiperAnswers(const Graph& graph, const Voice& voice) {
  using Fill = SampleRule::Fill;
  if (std::ranges::any_of(graph.values,
                          [](const Value& value) { return value.format.has_value(); }))
    return std::nullopt;
  KnownAnswers known{"main", {}, 0.01f, std::vector<float>(kKnownAnswers, NAN)};
  for (const ValueId id : graph.inputs) {
    const std::string& name = graph.values[id].name;
    if (name == voice.ids_input) {
      known.inputs.push_back(SampleRuleFor(graph, id, {1, 12}));
    } else if (name == voice_input::kLengths) {
      known.inputs.push_back(
          {{1}, Fill::kIds, 1000});  // Any length past the ids means all of them.
    } else {
      known.inputs.push_back(name == voice_input::kScales ? SampleRule{{3}, Fill::kOnes}
                                                          : SampleRule{{1}, Fill::kZeros});
    }
  }
  return known;
}

}  // namespace

Result<std::optional<Planned>> PlanVoice(std::vector<NamedGraph>& sources,
                                         std::span<const Path> folders,
                                         const CompileOptions& options, Report& report) {
  Graph& source = sources[0].graph;
  const bool is_piper = HasPiperInputs(source);
  if (sources.size() > 1 || (!is_piper && !HasKokoroInputs(source))) return std::nullopt;
  HEARTH_REQUIRE(!options.embedding.asks_to_embed(),
                 "--pooling, --max-tokens and --normalize are for a text encoder, not a voice");
  const Result<Voice> voice =
      is_piper ? ReadPiperVoice(source, report) : ReadKokoroVoice(source, folders, report);
  if (!voice && voice.error().code != ErrorCode::kNotFound) return Failure(voice.error());

  Planned planned{PackagePlan(false)};
  if (is_piper) {
    planned.references.push_back({"", source});
  } else if (options.needs_weights) {
    report.warnings.emplace_back(
        "the package's error is not measured or verified, since the phases of Kokoro's waveform "
        "change with the last bit of a sum");
  }
  HEARTH_ASSIGN(const Graph graph, CompilePart(std::move(source), options, report));
  if (!report.ok()) return planned;
  report.parts = FindParts(graph);
  HEARTH_TRY(planned.plan.Add(graph, GraphKind::kGeneric, "main"));
  PackageDescription& description = planned.plan.description();
  const GraphInfo& info = description.graphs[0];
  HEARTH_TRY(GenericProgram::Build(info, options.operators, nullptr));
  for (const Port& port : info.inputs)
    report.inputs.emplace_back(port.name, Describe(info.values[port.value]));
  if (!voice) {
    description.why_no_task = voice.error().message;
    report.warnings.push_back("the package runs on tensors, but does not speak: " +
                              description.why_no_task);
    return planned;
  }
  description.tasks.push_back({Task::kSpeak});
  description.voice = planned.Keep(voice->Encode());
  if (is_piper) description.known_answers = ExpectPiperAnswers(graph, *voice);
  return planned;
}

}  // namespace hearth
