// `hearth status`, for a person, a script or a collector.
#include <fmt/format.h>
#include <unistd.h>

#include <span>

#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/terminal.h"

namespace hearth::cli {
namespace {

std::span<const hearth_app_status* const> AppsOf(const hearth_daemon_status& status) {
  return {status.apps, status.app_count};
}

// "-" if there is nothing to divide by.
std::string Ratio(uint64_t count, double per, const char* unit = "") {
  return per > 0 ? fmt::format("{:.0f}{}", static_cast<double>(count) / per, unit) : "-";
}

std::string AppTable(const hearth_daemon_status& status) {
  Table table = {{"UID", "APP", "QUEUED", "RUNNING", "PAUSED", "FINISHED", "KV", "CACHE HITS",
                  "PREFILL/S", "DECODE/S", "DRAFT HITS"}};
  for (const hearth_app_status* app : AppsOf(status)) {
    table.push_back({fmt::to_string(app->uid), app->name, fmt::to_string(app->queued_requests),
                     fmt::to_string(app->running_requests), fmt::to_string(app->paused_requests),
                     fmt::to_string(app->finished_requests), FormatBytes(app->kv_bytes),
                     Ratio(100 * app->cached_tokens, static_cast<double>(app->prompt_tokens), "%"),
                     Ratio(app->prompt_tokens - app->cached_tokens, app->prefill_seconds),
                     Ratio(app->decoded_tokens, app->decode_seconds),
                     Ratio(100 * app->draft_hits, static_cast<double>(app->draft_guesses), "%")});
  }
  return status.app_count == 0 ? "" : "\n" + FormatTable(table);
}

std::string DeviceTable(const hearth_daemon_status& status) {
  Table table = {{"MODEL", "DEVICE", "WHY"}};
  for (const hearth_model_device* each : std::span(status.devices, status.device_count))
    table.push_back({each->model, each->device, each->why});
  return status.device_count == 0 ? "" : "\n" + FormatTable(table);
}

std::string StatusText(const hearth_daemon_status& status) {
  const std::span loaded(status.loaded_models, status.loaded_model_count);
  return FormatTable({
             {"version", status.version},
             {"pid", fmt::to_string(status.pid)},
             {"socket", status.socket_path},
             {"kernel set", status.kernel_set},
             {"threads", fmt::to_string(status.threads)},
             {"loaded models", loaded.empty() ? "none" : fmt::to_string(fmt::join(loaded, ", "))},
             {"requests", fmt::format("{} active: {} queued, {} paused", status.active_requests,
                                      status.queued_requests, status.paused_requests)},
             {"memory", fmt::format("{} of {}",
                                    FormatBytes(status.model_bytes + status.gpu_bytes +
                                                status.private_memory_bytes),
                                    FormatBytes(status.memory_budget_bytes))},
             {"  models", FormatBytes(status.model_bytes)},
             {"  GPU", FormatBytes(status.gpu_bytes)},
             {"  private",
              fmt::format("{}, with {} of KV cache, {} of tensors and {} for requests",
                          FormatBytes(status.private_memory_bytes), FormatBytes(status.kv_bytes),
                          FormatBytes(status.tensor_bytes), FormatBytes(status.request_bytes))},
             {"KV on disk",
              fmt::format("{}; {} written since the start", FormatBytes(status.snapshot_bytes),
                          FormatBytes(status.snapshot_written_bytes))},
         }) +
         DeviceTable(status) + AppTable(status);
}

std::string LabelValue(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

// In the text format. No name has a line break to escape.
std::string PrometheusText(const hearth_daemon_status& status) {
  std::string text, family;
  const auto declare = [&](std::string_view name, std::string_view help) {
    family = fmt::format("hearth_{}", name);
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", family, help,
                        name.ends_with("_total") ? "counter" : "gauge");
  };
  const auto sample = [&](const std::string& labels, auto value) {
    text += fmt::format("{}{} {}\n", family, labels.empty() ? "" : "{" + labels + "}", value);
  };
  const auto gauge = [&](std::string_view name, std::string_view help, uint64_t value) {
    declare(name, help);
    sample("", value);
  };
  const auto by_app = [&](std::string_view name, std::string_view help, auto member) {
    declare(name, help);
    for (const hearth_app_status* app : AppsOf(status)) {
      sample(fmt::format(R"(uid="{}",app={})", app->uid, LabelValue(app->name)), app->*member);
    }
  };
  gauge("threads", "Threads that compute.", status.threads);
  gauge("memory_budget_bytes", "For the loaded models and private memory.",
        status.memory_budget_bytes);
  gauge("model_bytes", "Loaded packages, less routed experts.", status.model_bytes);
  gauge("gpu_bytes", "A GPU's memory, beyond the packages.", status.gpu_bytes);
  gauge("private_memory_bytes", "Resident anonymous memory.", status.private_memory_bytes);
  gauge("kv_bytes", "KV pages in memory.", status.kv_bytes);
  gauge("tensor_bytes", "Tensors of graphs.", status.tensor_bytes);
  gauge("request_bytes", "What open requests hold beside KV and tensors.", status.request_bytes);
  gauge("snapshot_bytes", "KV pages on disk.", status.snapshot_bytes);
  declare("snapshot_written_bytes_total", "KV pages written to disk.");
  sample("", status.snapshot_written_bytes);
  declare("model_loaded", "Models that count against the budget.");
  for (const char* name : std::span(status.loaded_models, status.loaded_model_count))
    sample("model=" + LabelValue(name), 1);
  declare("model_device", "Where each loaded model runs.");
  for (const hearth_model_device* each : std::span(status.devices, status.device_count))
    sample(fmt::format("model={},device={}", LabelValue(each->model), LabelValue(each->device)), 1);
  using App = hearth_app_status;
  by_app("queued_requests", "Requests that wait for memory.", &App::queued_requests);
  by_app("running_requests", "Requests that compute.", &App::running_requests);
  by_app("paused_requests", "Requests that are not read, or gave up their memory.",
         &App::paused_requests);
  by_app("request_kv_bytes", "KV pages that requests hold.", &App::kv_bytes);
  by_app("requests_total", "Finished requests.", &App::finished_requests);
  by_app("prompt_tokens_total", "Tokens of prompts.", &App::prompt_tokens);
  by_app("cached_tokens_total", "Tokens of prompts that were not computed again.",
         &App::cached_tokens);
  by_app("generated_tokens_total", "Tokens of answers.", &App::generated_tokens);
  by_app("decoded_tokens_total", "Tokens of answers after their first.", &App::decoded_tokens);
  by_app("draft_guesses_total", "Guesses of draft models that were checked.", &App::draft_guesses);
  by_app("draft_hits_total", "Guesses of draft models that were right.", &App::draft_hits);
  by_app("prefill_seconds_total", "Time to first tokens, once admitted.", &App::prefill_seconds);
  by_app("decode_seconds_total", "Time after first tokens.", &App::decode_seconds);
  return text;
}

}  // namespace

int ShowStatus(client::Client& daemon, const Options& options) {
  const bool redraws = options.watch && !options.json && isatty(STDOUT_FILENO) != 0;
  for (;; sleep(1)) {
    const auto reply = daemon.GetStatus();
    if (!reply) return Complain(reply.error().message);
    if (redraws) std::fputs("\x1b[H\x1b[2J", stdout);
    Print(options.json         ? StatusJson(**reply)
          : options.prometheus ? PrometheusText(**reply)
                               : StatusText(**reply));
    if (!options.watch || std::ferror(stdout) != 0) return kExitSuccess;
    if (!redraws && !options.json) Print("\n");
  }
}

}  // namespace hearth::cli
