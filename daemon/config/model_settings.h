// What the configuration sets for one model, and how that changes a request.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace hearth {

namespace ipc {
class Chat;
class Request;
class Sampling;
}  // namespace ipc

struct ModelSettings {
  bool preload = false;
  bool pin = false;
  std::vector<std::string> aliases;
  std::optional<std::string> draft;  // The name or an alias of its draft model.
  std::optional<std::string> system_prompt;
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
};

// Keyed by the model's own name, never by an alias.
using SettingsByModel = std::map<std::string, ModelSettings>;

// Returns the default settings if the model has none configured.
const ModelSettings& SettingsOf(const SettingsByModel& models, const std::string& name);

// Returns the model that `name` is an alias of, or `name` itself if it is not an alias.
const std::string& ResolveAlias(const SettingsByModel& models, const std::string& name);
// Replaces an alias in the request with the model's own name. Requests that change the registry are
// left as they are.
void ResolveAlias(const SettingsByModel& models, ipc::Request& request);

// Returns a message in which only the configured fields are set.
ipc::Sampling SamplingOf(const ModelSettings& settings);

// Prepends the configured system prompt, unless the chat has a system message. Call it only for a
// chat that has no stored history.
void AddSystemPrompt(const ModelSettings& settings, ipc::Chat& chat);

}  // namespace hearth
