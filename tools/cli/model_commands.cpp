// The subcommands about the registry and the daemon.
#include <fmt/format.h>

#include <algorithm>
#include <ctime>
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

std::string FormatTime(std::time_t seconds) {
  std::tm local{};
  char text[64];
  localtime_r(&seconds, &local);
  return {text, std::strftime(text, sizeof text, "%F %T %Z", &local)};
}

}  // namespace

int Add(client::Client& daemon, const Options& options) {
  const auto added = daemon.AddModel(options.model, options.package_path);
  if (!added) return Complain(added.error().message);
  const hearth_model_info& model = **added;
  Print(options.json ? ModelJson(model)
                     : fmt::format("added {} ({}, {})\n", model.name, model.quantization,
                                   FormatBytes(model.file_bytes)));
  return kExitSuccess;
}

int List(client::Client& daemon, const Options& options) {
  const auto models = daemon.ListModels();
  if (!models) return Complain(models.error().message);
  if (options.json) {
    Print(ModelsJson(*models));
    return kExitSuccess;
  }
  size_t width = std::string_view("NAME").size();
  for (const auto* model : *models) width = std::max(width, std::string_view(model->name).size());
  const auto print_row = [&](const char* name, const auto&... cells) {
    Print(fmt::format("{:<{}}", name, width) +
          fmt::format("  {:<5}  {:>10}  {:>10}  {:>7}  {:.{}}\n", cells..., kShortHashDigits));
  };
  print_row("NAME", "QUANT", "PARAMETERS", "SIZE", "CONTEXT", "HASH");
  for (const auto* model : *models) {
    print_row(model->name, model->quantization, FormatCount(model->parameters),
              FormatBytes(model->file_bytes), model->context_length, model->content_hash);
  }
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
  PrintField("added", FormatTime(model.added_unix_seconds));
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

int Status(client::Client& daemon, const Options& options) {
  const auto reply = daemon.GetStatus();
  if (!reply) return Complain(reply.error().message);
  const hearth_daemon_status& status = **reply;
  if (options.json) {
    Print(StatusJson(status));
    return kExitSuccess;
  }
  const std::span loaded(status.loaded_models, status.loaded_model_count);
  PrintField("version", status.version);
  PrintField("pid", status.pid);
  PrintField("socket", status.socket_path);
  PrintField("kernel set", status.kernel_set);
  PrintField("threads", status.threads);
  PrintField("loaded models", loaded.empty() ? "none" : fmt::to_string(fmt::join(loaded, ", ")));
  PrintField("requests",
             fmt::format("{} active, {} paused", status.active_requests, status.paused_requests));
  PrintField("KV cache", fmt::format("{} of {}", FormatBytes(status.kv_bytes),
                                     FormatBytes(status.memory_budget_bytes)));
  PrintField("private memory", FormatBytes(status.private_memory_bytes));
  return kExitSuccess;
}

}  // namespace hearth::cli
