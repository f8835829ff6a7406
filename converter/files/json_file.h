#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "engine/base/file.h"
#include "engine/base/json.h"
#include "engine/base/result.h"

namespace hearth {

// Python writes Infinity, which JSON lacks. It becomes a number that no float holds.
inline std::string WithoutInfinity(std::string_view text) {
  constexpr std::string_view kInfinity = "Infinity";
  std::string json(text);
  bool in_string = false;
  for (size_t at = 0; at < json.size(); ++at) {
    if (json[at] == '\\') {
      ++at;
    } else if (json[at] == '"') {
      in_string = !in_string;
    } else if (!in_string && text.substr(at).starts_with(kInfinity)) {
      json.replace(at, kInfinity.size(), "1.00e300");
    }
  }
  return json;
}

// `what` names the text in a failure.
inline Result<nlohmann::json> ParseJsonObject(std::string_view text, std::string_view what) {
  if (NestsTooDeep(text)) {
    return Fail(ErrorCode::kBadFile, "{} nests deeper than {} levels", what, kMaxJsonNesting);
  }
  try {
    nlohmann::json json = nlohmann::json::parse(WithoutInfinity(text));
    if (!json.is_object()) return Fail(ErrorCode::kBadFile, "{} is not a JSON object", what);
    return json;
  } catch (const nlohmann::json::exception& error) {
    return Fail(ErrorCode::kBadFile, "{} is not valid JSON: {:.300}", what, Cause(error));
  }
}

// From the first of `folders` that has it. Null if none does.
inline Result<nlohmann::json> ReadJsonFile(std::span<const Path> folders, const char* name) {
  for (const Path& folder : folders) {
    const Result<std::string> text = ReadTextFile(folder / name);
    if (text) return ParseJsonObject(*text, (folder / name).string());
    if (text.error().code != ErrorCode::kNotFound) return Failure(text.error());
  }
  return nlohmann::json();
}

// Null if there is none.
inline const nlohmann::json& Field(const nlohmann::json& object, std::string_view key) {
  static const nlohmann::json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

}  // namespace hearth
