// A JSON object of settings, each of which is applied or refused by name.
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "converter/files/json_file.h"

namespace hearth {

class Settings {
 public:
  // A key that Hearth does not implement, with the JSON value (besides null) at which the key has
  // no effect.
  struct Neutral {
    std::string_view key;
    std::string_view value = "null";
  };

  Settings() = default;
  // `source` names the settings in error messages.
  Settings(nlohmann::json values, std::string source)
      : values_(std::move(values)), source_(std::move(source)) {}

  // Reads the file from the first of `folders` that has it.
  static Result<Settings> Read(std::span<const Path> folders, const std::string& name);

  bool exist() const { return !values_.is_null(); }
  const std::string& source() const { return source_; }
  const nlohmann::json& values() const { return values_; }
  const nlohmann::json& operator[](std::string_view key) const { return Field(values_, key); }
  Settings Section(std::string_view key) const;
  Settings Without(std::initializer_list<std::string_view> keys) const;

  // These return `otherwise` if the key is absent or null, and fail on a wrong type or range.
  Result<bool> Flag(std::string_view key, bool otherwise) const;
  Result<float> Number(std::string_view key, float otherwise, double most) const;
  Result<int> Count(std::string_view key, int otherwise) const;
  Result<std::string> Text(std::string_view key, std::string_view otherwise) const;

  // Refuses the first of `keys` that is set to a value with an effect.
  Status RequireNeutral(std::span<const Neutral> keys) const;

  Failure NotImplemented(std::string_view key,
                         std::string_view remedy = "remove it to go on without it") const;
  Failure Invalid(std::string_view key, std::string_view wanted) const;

 private:
  nlohmann::json values_;
  std::string source_;
};

}  // namespace hearth
