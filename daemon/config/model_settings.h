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
  std::optional<std::string> system_prompt;
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
};

// By the model's own name.
using SettingsByModel = std::map<std::string, ModelSettings>;

// The defaults for a model that has none.
const ModelSettings& SettingsOf(const SettingsByModel& models, const std::string& name);

// The model of which `name` is an alias, or else `name`.
const std::string& ResolveAlias(const SettingsByModel& models, const std::string& name);
// For each request that names a model, but for those that change the registry.
void ResolveAlias(const SettingsByModel& models, ipc::Request& request);

// Only what is configured is present.
ipc::Sampling SamplingOf(const ModelSettings& settings);

// For a chat with no history. One that has a system message stays as it is.
void AddSystemPrompt(const ModelSettings& settings, ipc::Chat& chat);

}  // namespace hearth
