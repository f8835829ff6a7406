#include "engine/model/speech_model.h"

#include <algorithm>

namespace hearth {
namespace {

constexpr int kMaxMelBins = 256;

// Room for the tokens that start an audio window, and as many again.
constexpr int kShortestContext = 16;

Failure Unsound(std::string_view what) {
  return Fail(ErrorCode::kBadFile, "the speech model's {} do not fit together", what);
}

bool HasSoundTokens(const SpeechInfo& info, int vocabulary) {
  const SpeechTokens& ids = info.tokens;
  const auto special = [&](TokenId id) { return id > ids.end && id < ids.no_timestamps; };
  const auto known = [&](TokenId id) { return id >= 0 && id < vocabulary; };
  return ids.end > 0 && vocabulary <= kMaxDimension &&
         int64_t{ids.no_timestamps} + 1 + kEncoderPositions < vocabulary &&
         std::ranges::all_of(
             std::array{ids.start, ids.translate, ids.transcribe, ids.previous, ids.no_speech},
             special) &&
         std::ranges::all_of(info.languages, special, &Language::token) &&
         std::ranges::all_of(info.suppressed, known) &&
         std::ranges::all_of(info.suppressed_at_start, known);
}

bool HasAlignmentHeads(std::span<const int> listed, std::span<const PageLayout::Layer> layers) {
  bool fits = listed.size() % 2 == 0 && listed.size() <= 2 * layers.size() * kMaxHeads;
  for (size_t at = 0; fits && at < listed.size(); at += 2) {
    fits = listed[at] >= 0 && listed[at] < std::ssize(layers) && listed[at + 1] >= 0 &&
           listed[at + 1] < layers[listed[at]].heads;
  }
  return fits;
}

bool Encodes(const GenericProgram* graph) {
  return graph != nullptr && graph->inputs.size() == 1 && graph->outputs.size() == 1;
}

bool Decodes(const GenericProgram* graph) {
  return graph != nullptr && ValueOf(graph->inputs, Role::kTokens) != kNone &&
         ValueOf(graph->outputs, Role::kLogits) != kNone;
}

}  // namespace

Result<SpeechModel> SpeechModel::Build(const PackageDescription& description,
                                       std::span<const GenericProgram* const> graphs,
                                       const Package* package) {
  if (!description.speech || !description.generation) return Unsound("tables");
  SpeechModel model{*description.speech, *description.generation};
  const SpeechInfo& info = model.info;
  const TaskInfo& task = *description.Find(Task::kTranscribe);
  if (task.encoder == kNone || task.first == kNone || info.mel_bins < 1 ||
      info.mel_bins > kMaxMelBins || info.state_width < 1 || info.state_width > kMaxDimension ||
      model.generation.context_length < kShortestContext) {
    return Unsound("tables");
  }
  if (!HasSoundTokens(info, model.generation.vocabulary_size)) return Unsound("tokens and logits");
  model.encoder = graphs[task.encoder];
  model.first = graphs[task.first];
  model.step = graphs[task.main];
  if (!Encodes(model.encoder)) return Unsound("graphs");
  for (size_t index = 0; index < graphs.size(); ++index) {
    if (description.graphs[index].name != kShortEncoderGraph) continue;
    if (!Encodes(model.short_encoder = graphs[index])) return Unsound("graphs");
  }
  if (model.step != nullptr) {
    if (!Decodes(model.first) || !Decodes(model.step)) return Unsound("graphs");
    return model;
  }
  HEARTH_ASSIGN(model.fused, CrossPrograms::Build(description, task, package));
  const FusedProgram& decoder = model.fused->decoder;
  if (decoder.logits().width != model.generation.vocabulary_size) return Unsound("graphs");
  if (!HasAlignmentHeads(info.alignment_heads, decoder.cross_pages.layers))
    return Unsound("decoder and alignment heads");
  return model;
}

std::optional<int> SlotsOf(std::span<const Port> inputs, std::span<const ValueInfo> values) {
  for (const Port& port : inputs) {
    const std::optional<Shape>& shape = values[port.value].shape;
    if (port.role != Role::kState || IsCrossState(port.name) || !shape || shape->size() != 4)
      continue;
    const int64_t slots = (*shape)[2];
    if (slots > 0 && slots < kMaxContextLength) return static_cast<int>(slots);
  }
  return std::nullopt;
}

std::string_view StateName(std::string_view port) {
  return port.substr(std::min(port.find_first_of("0123456789"), port.size()));
}

bool IsCrossState(std::string_view port) {
  return StateName(port).find("encoder") != std::string_view::npos;
}

}  // namespace hearth
