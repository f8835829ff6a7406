#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "engine/base/file.h"
#include "engine/base/json.h"
#include "engine/base/result.h"

namespace hearth {

// `what` names the text in a failure.
inline Result<nlohmann::json> ParseJsonObject(std::string_view text, std::string_view what) {
  if (NestsTooDeep(text)) {
    return Fail(ErrorCode::kBadFile, "{} nests deeper than {} levels", what, kMaxJsonNesting);
  }
  try {
    nlohmann::json json = nlohmann::json::parse(text);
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
