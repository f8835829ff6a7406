#include "converter/checkpoint/import_checkpoint.h"

#include <fmt/format.h>

#include "converter/checkpoint/export_command.h"
#include "converter/checkpoint/families.h"
#include "converter/checkpoint/graphs.h"

namespace hearth::checkpoint {
namespace {

// A head that classifies or answers is what its model is for, so it cannot be left out.
bool HasTaskHead(std::string_view saved_class) {
  return saved_class.ends_with("Classification") || saved_class.ends_with("QuestionAnswering") ||
         saved_class.ends_with("MultipleChoice") || saved_class.ends_with("EncoderModel");
}

Result<Architecture> ReadArchitecture(const Path& folder, std::vector<std::string>& warnings) {
  HEARTH_ASSIGN(const Settings settings, Settings::Read({&folder, 1}, "config.json"));
  HEARTH_ASSIGN(const std::string type, settings.Text("model_type", ""));
  // MLX writes the second key.
  for (const char* key : {"quantization_config", "quantization"}) {
    if (!settings[key].is_null())
      return settings.NotImplemented(key, "convert the original checkpoint, with --quant");
  }
  const std::string saved_class = SavedClass(settings);
  const auto needs_export = [&](const std::string& cause) {
    return Fail(ErrorCode::kUnsupported, "{}; {}", cause, ExportAdvice(type, settings, folder));
  };
  Config config(settings);
  std::optional<Architecture> architecture = DescribeFamily(type, config);
  if (type.empty()) return needs_export("config.json has no model_type");
  if (!architecture)
    return needs_export(fmt::format("checkpoints of model_type {:.60} are not implemented", type));
  Encoder* encoder = std::get_if<Encoder>(&*architecture);
  const bool has_one_label = settings["id2label"].size() == 1 || settings["num_labels"] == 1;
  if (encoder != nullptr && saved_class.ends_with("ForSequenceClassification") && has_one_label)
    encoder->scores = true;
  else if (HasTaskHead(saved_class))
    return needs_export(fmt::format("the head of {:.60} is not implemented", saved_class));
  HEARTH_TRY(config.Finish(!settings["auto_map"].is_null(), warnings));
  return std::move(*architecture);
}

ImportedCheckpoint WriteGraphs(const Architecture& architecture, bool embeds, Tensors& tensors) {
  if (const auto* model = std::get_if<TextToText>(&architecture))
    return {TextToTextGraphs(*model, tensors)};
  if (const auto* model = std::get_if<Encoder>(&architecture))
    return {{{"model", EncoderGraph(*model, tensors)}}, model->most_tokens()};
  const auto& model = std::get<Decoder>(architecture);
  ImportedCheckpoint imported{{{"model", DecoderGraph(model, embeds, tensors)}}, model.context};
  if (model.vision)
    imported.graphs.push_back(
        {"vision_encoder", VisionGraph(*model.vision, model.hidden, tensors)});
  return imported;
}

Result<ImportedCheckpoint> ReadGraphs(const Path& folder, const Architecture& architecture,
                                      const CheckpointOptions& options,
                                      std::vector<std::string>& warnings) {
  Result<Tensors> tensors = Tensors::Open(folder);
  if (!tensors && tensors.error().code == ErrorCode::kNotFound && !options.needs_weights)
    tensors = Tensors::Absent(tensors.error());
  if (!tensors) return Failure(tensors.error());
  std::error_code ignored;
  const bool embeds = options.embeds || exists(folder / "modules.json", ignored);
  ImportedCheckpoint imported = WriteGraphs(architecture, embeds, *tensors);
  // A draft head only guesses what the model will say.
  tensors->Leave("mtp.");
  bool sees = false;
  for (const char* part : {"multi_modal_projector.", "vision_tower.", "visual."})
    sees = tensors->Leave(part) || sees;
  if (sees) warnings.emplace_back("the vision encoder is left out, so the package takes only text");
  HEARTH_TRY(tensors->Finish());
  for (const NamedGraph& each : imported.graphs) HEARTH_TRY(Verify(each.graph));
  std::vector<Path>& files = imported.graphs[0].graph.files = tensors->Files();
  files.push_back(folder / "config.json");
  return imported;
}

}  // namespace
}  // namespace hearth::checkpoint

namespace hearth {

std::optional<ImportedCheckpoint> ImportCheckpoint(const Path& folder,
                                                   const CheckpointOptions& options,
                                                   Diagnostics& diagnostics) {
  const auto refuse = [&](std::string_view stage, const Error& error) {
    diagnostics.problems.push_back({.stage = stage, .reason = error.message});
    return std::nullopt;
  };
  const auto architecture = checkpoint::ReadArchitecture(folder, diagnostics.warnings);
  if (!architecture) return refuse(stage::kImport, architecture.error());
  auto imported = checkpoint::ReadGraphs(folder, *architecture, options, diagnostics.warnings);
  if (!imported) return refuse(stage::kWeights, imported.error());
  return std::move(*imported);
}

}  // namespace hearth
