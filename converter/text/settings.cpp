#include "converter/text/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace hearth {
namespace {

std::string Shown(const nlohmann::json& value) {
  return fmt::format("{:.60}", value.dump(-1, ' ', /*ensure_ascii=*/true));
}

}  // namespace

Result<Settings> Settings::Read(std::span<const Path> folders, const std::string& name) {
  HEARTH_ASSIGN(nlohmann::json values, ReadJsonFile(folders, name.c_str()));
  return Settings(std::move(values), name);
}

Settings Settings::Section(std::string_view key) const {
  return {(*this)[key], fmt::format("{} of {}", key, source_)};
}

Settings Settings::Without(std::initializer_list<std::string_view> keys) const {
  Settings rest = *this;
  for (const std::string_view key : keys) {
    if (rest.values_.is_object()) rest.values_.erase(std::string(key));
  }
  return rest;
}

Result<bool> Settings::Flag(std::string_view key, bool otherwise) const {
  const nlohmann::json& value = (*this)[key];
  if (value.is_null()) return otherwise;
  if (value.is_boolean()) return value.get<bool>();
  return Invalid(key, "true or false");
}

Result<float> Settings::Number(std::string_view key, float otherwise, double most) const {
  const nlohmann::json& value = (*this)[key];
  if (value.is_null()) return otherwise;
  if (value.is_number() && value >= 0 && value <= most) return value.get<float>();
  return Invalid(key, fmt::format("from 0 to {}", most));
}

Result<int> Settings::Count(std::string_view key, int otherwise) const {
  const nlohmann::json& value = (*this)[key];
  if (value.is_null()) return otherwise;
  const double count = value.is_number() ? value.get<double>() : -1;
  if (count < 0 || count != std::floor(count)) return Invalid(key, "a whole number of at least 0");
  return static_cast<int>(std::min<double>(count, std::numeric_limits<int>::max()));
}

Result<std::string> Settings::Text(std::string_view key, std::string_view otherwise) const {
  const nlohmann::json& value = (*this)[key];
  if (value.is_null()) return std::string(otherwise);
  if (value.is_string()) return value.get<std::string>();
  return Invalid(key, "a string");
}

Status Settings::RequireNeutral(std::span<const Neutral> keys) const {
  for (const auto& [key, neutral] : keys) {
    const nlohmann::json& value = (*this)[key];
    if (!value.is_null() && value != nlohmann::json::parse(neutral)) return NotImplemented(key);
  }
  return {};
}

Failure Settings::NotImplemented(std::string_view key, std::string_view remedy) const {
  return Fail(ErrorCode::kUnsupported, "{} {} in {} is not implemented; {}", key,
              Shown((*this)[key]), source_, remedy);
}

Failure Settings::Invalid(std::string_view key, std::string_view wanted) const {
  return Fail(ErrorCode::kBadFile, "{}: {} is not {}, but {}", source_, key, wanted,
              Shown((*this)[key]));
}

}  // namespace hearth
