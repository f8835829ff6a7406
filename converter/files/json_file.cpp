#include "converter/files/json_file.h"

namespace hearth {
namespace {

// Python writes Infinity, which JSON lacks. It becomes a number that no float holds.
std::string WithoutInfinity(std::string_view text) {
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

}  // namespace

Result<nlohmann::json> ParseJsonObject(std::string_view text, std::string_view what) {
  Result<nlohmann::json> json = ParseUnorderedJson(WithoutInfinity(text), what);
  if (!json) return Failure(Error{ErrorCode::kBadFile, json.error().message});
  if (!json->is_object()) return Fail(ErrorCode::kBadFile, "{} is not a JSON object", what);
  return json;
}

Result<nlohmann::json> ReadJsonFile(std::span<const Path> folders, const char* name) {
  for (const Path& folder : folders) {
    const Result<std::string> text = ReadTextFile(folder / name);
    if (text) return ParseJsonObject(*text, (folder / name).string());
    if (text.error().code != ErrorCode::kNotFound) return Failure(text.error());
  }
  return nlohmann::json();
}

}  // namespace hearth
