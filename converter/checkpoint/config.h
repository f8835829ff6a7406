// One object of config.json, which remembers the keys that were read so that none is overlooked.
//
// A getter that meets a bad value records the error and returns its default, so a family's
// description needs no checks between its lines. Finish reports the first error.
#pragma once

#include <list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "converter/text/settings.h"

namespace hearth::checkpoint {

class Config {
 public:
  explicit Config(Settings settings) : settings_(std::move(settings)) {}

  const Settings& settings() const { return settings_; }
  bool Has(std::string_view key) const { return !settings_[key].is_null(); }
  // A null is not the same as an absent key, which takes the family's default.
  bool IsNull(std::string_view key) const { return settings_.values().contains(key) && !Has(key); }

  // Each returns `otherwise` if the key is absent or null.
  int Count(std::string_view key, int otherwise, int most, int least = 1);
  double Positive(std::string_view key, double otherwise);
  bool Flag(std::string_view key, bool otherwise);
  std::string Text(std::string_view key, std::string_view otherwise);

  // For a key that has no default.
  double Positive(std::string_view key);

  // Gives the value unchecked. The caller refuses what it cannot use.
  const nlohmann::json& Take(std::string_view key);

  // The object under `key`, which may be absent. Members of `overrides` replace its own.
  Config& Section(std::string_view key, const nlohmann::json& overrides = {});

  // Refuses any value but `value` and null.
  void Require(std::string_view key, const nlohmann::json& value);
  // For keys that cannot change the result. `keys` has spaces between them.
  void Skip(std::string_view keys);
  // Warns that a key which is set has no effect, because transformers does not apply it either.
  void Ignore(std::string_view key);

  void Refuse(Failure failure);
  void RefuseValue(std::string_view key, std::string_view wanted);

  // Judges the keys that were not read, here and in every section. With `has_own_code`, the
  // repository has code of its own, to which any key may matter.
  Status Finish(bool has_own_code, std::vector<std::string>& warnings);

 private:
  Settings settings_;
  std::set<std::string, std::less<>> read_;
  std::vector<std::string> ignored_;
  std::list<Config> sections_;
  std::optional<Error> error_;
};

}  // namespace hearth::checkpoint
