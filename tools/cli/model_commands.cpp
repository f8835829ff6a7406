// The subcommands about the registry.
#include <fmt/format.h>

#include <span>

#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/terminal.h"

namespace hearth::cli {
namespace {

// Enough of a hash to tell packages apart by eye.
constexpr int kShortHashDigits = 12;

template <class Value>
void PrintField(std::string_view label, const Value& value) {
  Print(fmt::format("{:<17}{}\n", label, value));
}

std::string FormatCount(uint64_t count) {
  const auto amount = static_cast<double>(count);
  if (amount >= 1e9) return fmt::format("{:.2f}B", amount / 1e9);
  return amount >= 1e6 ? fmt::format("{:.1f}M", amount / 1e6) : fmt::to_string(count);
}

std::string FormatVersion(const hearth_model_info& model) {
  return model.read_only ? "read-only" : fmt::to_string(model.version);
}

std::string Joined(const char* const* names, size_t count, std::string_view between = " ") {
  return fmt::to_string(fmt::join(std::span(names, count), between));
}

std::string FormatTasks(const hearth_model_info& model) {
  if (model.task_count == 0) return "none";
  return Joined(model.tasks, model.task_count, ",") + (model.takes_pictures ? "+pictures" : "");
}

}  // namespace

int Add(client::Client& daemon, const Options& options) {
  const auto added = daemon.AddModel(options.model, options.package_path);
  if (!added) return Complain(added.error().message);
  const hearth_model_info& model = **added;
  Print(options.json ? ModelJson(model)
                     : fmt::format("added {} ({}, {})\n", model.name, model.quantization,
                                   FormatBytes(model.file_bytes)));
  if (!options.json && *model.why_no_task != '\0')
    std::fprintf(stderr, "[it only runs on tensors: %s]\n", Printable(model.why_no_task).c_str());
  return kExitSuccess;
}

int List(client::Client& daemon, const Options& options) {
  const auto models = daemon.ListModels();
  if (!models) return Complain(models.error().message);
  if (options.json) {
    Print(ModelsJson(*models));
    return kExitSuccess;
  }
  Table table = {{"NAME", "VERSION", "QUANT", "PARAMETERS", "SIZE", "CONTEXT", "HASH", "TASKS"}};
  for (const auto* model : *models) {
    table.push_back(
        {model->name, FormatVersion(*model), model->quantization, FormatCount(model->parameters),
         FormatBytes(model->file_bytes), fmt::to_string(model->context_length),
         fmt::format("{:.{}}", model->content_hash, kShortHashDigits), FormatTasks(*model)});
  }
  Print(FormatTable(table));
  return kExitSuccess;
}

int Show(client::Client& daemon, const Options& options) {
  const auto shown = daemon.ShowModel(options.model);
  if (!shown) return Complain(shown.error().message);
  const hearth_model_info& model = **shown;
  if (options.json) {
    Print(ModelJson(model));
    return kExitSuccess;
  }
  PrintField("name", model.name);
  PrintField("hash", model.content_hash);
  PrintField("version", FormatVersion(model));
  PrintField("tasks", model.task_count > 0 ? FormatTasks(model) : "none; it only runs on tensors");
  if (*model.why_no_task != '\0') PrintField("why", model.why_no_task);
  if (*model.base != '\0') PrintField("adapter of", model.base);
  if (*model.draft != '\0') PrintField("draft", model.draft);
  if (*model.draft_refusal != '\0') PrintField("draft refused", model.draft_refusal);
  if (!model.read_only) PrintField("added", FormatTime(model.added_unix_seconds));
  PrintField("size", FormatBytes(model.file_bytes));
  PrintField("format version", model.format_version);
  PrintField("quantization", model.quantization);
  PrintField("parameters", FormatCount(model.parameters));
  for (const hearth_tensor* input : std::span(model.inputs, model.input_count)) {
    PrintField("input", fmt::format("{} [{}]", input->name,
                                    fmt::join(std::span(input->shape, input->rank), ", ")));
  }
  for (const hearth_tensor* output : std::span(model.outputs, model.output_count))
    PrintField("output", output->name);
  if (model.embedding_width > 0) {
    PrintField("embeds", fmt::format("up to {} tokens, as {} values", model.context_length,
                                     model.embedding_width));
  }
  if (model.prompt_name_count > 0)
    PrintField("prompts", Joined(model.prompt_names, model.prompt_name_count));
  if (model.language_count > 0)
    PrintField(model.transcribes ? "transcribes" : "speaks",
               Joined(model.languages, model.language_count));
  if (model.voice_count > 0) PrintField("voices", Joined(model.voices, model.voice_count));
  if (model.sample_rate > 0) PrintField("sample rate", model.sample_rate);
  if (model.vocabulary_size == 0) return kExitSuccess;
  if (model.layers > 0) PrintField("layers", model.layers);
  PrintField("vocabulary", model.vocabulary_size);
  PrintField("context", model.context_length);
  PrintField("KV type", model.kv_type);
  PrintField("tokenizer", model.has_tokenizer ? "yes" : "no");
  PrintField("chat template", model.has_chat_template ? "yes" : "no");
  const std::span end_tokens(model.end_tokens, model.end_token_count);
  PrintField("end tokens", fmt::to_string(fmt::join(end_tokens, ", ")));
  PrintField("sampling",
             fmt::format("temperature {}, top-k {}, top-p {}, min-p {}, repetition penalty {}",
                         model.temperature, model.top_k, model.top_p, model.min_p,
                         model.repetition_penalty));
  return kExitSuccess;
}

int Remove(client::Client& daemon, const Options& options) {
  const auto removed = daemon.RemoveModel(options.model);
  if (!removed) return Complain(removed.error().message);
  Print(options.json ? RemovedJson(options.model) : fmt::format("removed {}\n", options.model));
  return kExitSuccess;
}

int RollBack(client::Client& daemon, const Options& options) {
  const auto current = daemon.RollBackModel(options.model);
  if (!current) return Complain(current.error().message);
  Print(options.json
            ? ModelJson(**current)
            : fmt::format("{} is back at version {}\n", options.model, FormatVersion(**current)));
  return kExitSuccess;
}

}  // namespace hearth::cli
