#include "tools/gateway/metrics.h"

namespace hearth::gateway {

void Metrics::Count(std::string_view route, int status, double seconds, const Usage& usage) {
  const std::scoped_lock lock(mutex_);
  Tally& tally = tallies_[{route, status}];
  ++tally.requests;
  tally.seconds += seconds;
  total_.prompt_tokens += usage.prompt_tokens;
  total_.cached_tokens += usage.cached_tokens;
  total_.generated_tokens += usage.generated_tokens;
}

std::string Metrics::Text(const hearth_daemon_status& daemon) const {
  const std::scoped_lock lock(mutex_);
  std::string text = "# TYPE hearth_gateway_request_seconds summary\n";
  for (const auto& [key, tally] : tallies_) {
    text += fmt::format(
        "hearth_gateway_request_seconds_count{{route=\"{0}\",status=\"{1}\"}} {2}\n"
        "hearth_gateway_request_seconds_sum{{route=\"{0}\",status=\"{1}\"}} {3:.3f}\n",
        key.first, key.second, tally.requests, tally.seconds);
  }
  const auto add = [&](std::string_view name, uint64_t value) {
    text += fmt::format("# TYPE hearth_{0} {1}\nhearth_{0} {2}\n", name,
                        name.ends_with("_total") ? "counter" : "gauge", value);
  };
  add("gateway_prompt_tokens_total", total_.prompt_tokens);
  add("gateway_cached_tokens_total", total_.cached_tokens);
  add("gateway_generated_tokens_total", total_.generated_tokens);
  add("active_requests", daemon.active_requests);
  add("memory_budget_bytes", daemon.memory_budget_bytes);
  add("private_memory_bytes", daemon.private_memory_bytes);
  add("model_bytes", daemon.model_bytes);
  add("kv_bytes", daemon.kv_bytes);
  return text;
}

}  // namespace hearth::gateway
