#include "daemon/config/model_table.h"

#include <algorithm>
#include <set>

#include "daemon/base/names.h"
#include "engine/tasks/generate/sampler.h"

namespace hearth {
namespace {

// Any number will do for a float.
template <class Type, class Target>
Status Read(const toml::node& value, std::string_view expected, Target& target) {
  const bool fits = std::is_same_v<Type, bool>  ? value.is_boolean()
                    : std::is_same_v<Type, int> ? value.is_integer()
                                                : true;
  const std::optional<Type> read = value.value<Type>();
  if (!fits || !read) return Fail(ErrorCode::kInvalidArgument, "expected {}", expected);
  target = *read;
  return {};
}

Status ReadAliases(const toml::node& value, std::vector<std::string>& aliases) {
  if (!value.is_array()) return Fail(ErrorCode::kInvalidArgument, "expected a list of names");
  for (const toml::node& alias : *value.as_array()) {
    HEARTH_TRY(Read<std::string>(alias, "a list of names", aliases.emplace_back()));
    HEARTH_TRY(CheckName("model name", aliases.back()));
  }
  return {};
}

Status ReadSetting(std::string_view key, const toml::node& value, ModelSettings& model) {
  if (key == "preload") return Read<bool>(value, "true or false", model.preload);
  if (key == "pin") return Read<bool>(value, "true or false", model.pin);
  if (key == "aliases") return ReadAliases(value, model.aliases);
  if (key == "draft") {
    HEARTH_TRY(Read<std::string>(value, "a model's name", model.draft));
    return CheckName("model name", model.draft.value_or(""));
  }
  if (key == "system_prompt") return Read<std::string>(value, "text", model.system_prompt);
  if (key == "temperature") return Read<float>(value, "a number", model.temperature);
  if (key == "top_k") return Read<int>(value, "an integer", model.top_k);
  if (key == "top_p") return Read<float>(value, "a number", model.top_p);
  if (key == "min_p") return Read<float>(value, "a number", model.min_p);
  if (key == "repetition_penalty") return Read<float>(value, "a number", model.repetition_penalty);
  return Fail(ErrorCode::kInvalidArgument,
              "unknown key; the keys are preload, pin, aliases, draft, system_prompt, temperature, "
              "top_k, top_p, min_p, repetition_penalty");
}

Status CheckSampling(const ModelSettings& model) {
  SamplingOptions options;
  options.temperature = model.temperature.value_or(options.temperature);
  options.top_k = model.top_k.value_or(options.top_k);
  options.top_p = model.top_p.value_or(options.top_p);
  options.min_p = model.min_p.value_or(options.min_p);
  options.repetition_penalty = model.repetition_penalty.value_or(options.repetition_penalty);
  return CheckSamplingOptions(options);
}

Status ReadModel(std::string_view name, const toml::node& settings, ModelSettings& model) {
  HEARTH_TRY(CheckName("model name", name));
  if (!settings.is_table())
    return Fail(ErrorCode::kInvalidArgument, "expected a table of settings");
  for (const auto& [key, value] : *settings.as_table()) {
    if (const Status read = ReadSetting(key.str(), value, model); !read)
      return InContext(fmt::format("{} (line {})", key.str(), key.source().begin.line),
                       read.error());
  }
  if (model.draft && (model.draft == name || std::ranges::count(model.aliases, *model.draft) > 0))
    return Fail(ErrorCode::kInvalidArgument, "the draft '{}' is the model itself", *model.draft);
  return CheckSampling(model);
}

}  // namespace

Status ReadModels(const toml::node& value, Config& config) {
  if (!value.is_table())
    return Fail(ErrorCode::kInvalidArgument, "expected a table for each model, as [models.NAME]");
  for (const auto& [name, settings] : *value.as_table()) {
    const Status read = ReadModel(name.str(), settings, config.models[std::string(name.str())]);
    if (!read) return InContext(name.str(), read.error());
  }
  return {};
}

Status CheckAliases(const Config& config) {
  std::set<std::string_view> seen;
  for (const auto& [name, model] : config.models) {
    for (const std::string& alias : model.aliases) {
      if (seen.insert(alias).second && !config.models.contains(alias) &&
          !config.access.contains(alias))
        continue;
      return Fail(ErrorCode::kInvalidArgument,
                  "'{}' is an alias of '{}', so it cannot also have settings or an access list, or "
                  "be another alias",
                  alias, name);
    }
  }
  return {};
}

}  // namespace hearth
