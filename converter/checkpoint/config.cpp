#include "converter/checkpoint/config.h"

#include <fmt/format.h>

#include <cmath>

#include "converter/checkpoint/unread_keys.h"
#include "converter/text/tokenizer_choice.h"

namespace hearth::checkpoint {

using nlohmann::json;

const json& Config::Take(std::string_view key) {
  read_.emplace(key);
  return settings_[key];
}

int Config::Count(std::string_view key, int otherwise, int most, int least) {
  const json& value = Take(key);
  if (value.is_null()) return otherwise;
  const double count = value.is_number() ? value.get<double>() : -1;
  if (count >= least && count <= most && count == std::floor(count)) return static_cast<int>(count);
  RefuseValue(key, fmt::format("a whole number from {} to the limit of {}", least, most));
  return otherwise;
}

double Config::Positive(std::string_view key, double otherwise) {
  // Well inside float32's range.
  constexpr double kLargest = 1e30;
  const json& value = Take(key);
  if (value.is_null()) return otherwise;
  if (value.is_number() && value >= 1 / kLargest && value <= kLargest) return value.get<double>();
  RefuseValue(key, fmt::format("a number from {} to {}", 1 / kLargest, kLargest));
  return otherwise;
}

double Config::Positive(std::string_view key) {
  if (!Has(key)) RefuseValue(key, "a number");
  return Positive(key, 1);
}

bool Config::Flag(std::string_view key, bool otherwise) {
  read_.emplace(key);
  const Result<bool> flag = settings_.Flag(key, otherwise);
  if (!flag) Refuse(Failure(flag.error()));
  return flag.value_or(otherwise);
}

std::string Config::Text(std::string_view key, std::string_view otherwise) {
  read_.emplace(key);
  const Result<std::string> text = settings_.Text(key, otherwise);
  if (!text) Refuse(Failure(text.error()));
  return text.value_or(std::string(otherwise));
}

Config& Config::Section(std::string_view key, const json& overrides) {
  json values = Take(key);
  if (!values.is_null() && !values.is_object()) RefuseValue(key, "an object");
  if (!values.is_object()) values = json::object();
  if (overrides.is_object()) values.update(overrides);
  return sections_.emplace_back(
      Settings(std::move(values), fmt::format("{} of {}", key, settings_.source())));
}

void Config::Require(std::string_view key, const json& value) {
  if (Has(key) && Take(key) != value)
    Refuse(settings_.NotImplemented(key, fmt::format("this family needs {}", value.dump())));
}

void Config::Skip(std::string_view keys) {
  for (const auto& entry : settings_.values().items()) {
    if (HasWord(keys, entry.key())) read_.insert(entry.key());
  }
}

void Config::Ignore(std::string_view key) {
  if (!Take(key).is_null()) ignored_.emplace_back(key);
}

void Config::Refuse(Failure failure) {
  if (!error_) error_ = std::move(failure.value());
}

void Config::RefuseValue(std::string_view key, std::string_view wanted) {
  Refuse(settings_.Invalid(key, wanted));
}

Status Config::Finish(bool has_own_code, std::vector<std::string>& warnings) {
  if (error_) return Failure(*error_);
  for (Config& section : sections_) HEARTH_TRY(section.Finish(has_own_code, warnings));
  for (const auto& entry : settings_.values().items()) {
    if (read_.contains(entry.key())) continue;
    const UnreadKey verdict = JudgeUnreadKey(entry.key(), entry.value());
    if (verdict == UnreadKey::kHarmless) continue;
    if (verdict == UnreadKey::kMayChangeResult || has_own_code) {
      return settings_.NotImplemented(
          entry.key(),
          "if it does not change what the model computes, remove it and convert again");
    }
    ignored_.push_back(entry.key());
  }
  if (!ignored_.empty()) {
    warnings.push_back(fmt::format("as in transformers, these keys in {} have no effect: {:.500}",
                                   settings_.source(), fmt::to_string(fmt::join(ignored_, ", "))));
  }
  return {};
}

}  // namespace hearth::checkpoint
