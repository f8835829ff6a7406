// Parses JSON that cannot be trusted. Link hearth_json.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "engine/base/result.h"

namespace hearth {

using Json = nlohmann::ordered_json;

// Limits, because copying a value recurses, and an ordered object finds a key by linear search.
inline constexpr size_t kMaxJsonNesting = 64;
inline constexpr int kMaxJsonMembers = 4096;

// Tracks the nesting depth and member count of JSON text, without validating it.
class JsonBrackets {
 public:
  void Push(char byte) {
    if (in_string_) {
      in_string_ = escaped_ || byte != '"';
      escaped_ = !escaped_ && byte == '\\';
    } else if (byte == '"') {
      in_string_ = true;
    } else if (byte == '{' || byte == '[') {
      members_.push_back(0);
    } else if (!members_.empty()) {
      if (byte == ':') ++members_.back();
      if (byte == '}' || byte == ']') members_.pop_back();
    }
  }

  size_t depth() const { return members_.size(); }
  int members() const { return members_.empty() ? 0 : members_.back(); }

 private:
  std::vector<int> members_;
  bool in_string_ = false;
  bool escaped_ = false;
};

// The parser's message, without the "[json.exception.KIND]" that leads it.
std::string_view Cause(const Json::exception& error);

// Both refuse text that nests too deeply, and fail with kInvalidArgument. `what` names the text in
// the message. ParseJson keeps the keys in order, and so also limits how many an object may have.
Result<Json> ParseJson(std::string_view text, std::string_view what);
Result<nlohmann::json> ParseUnorderedJson(std::string_view text, std::string_view what);

// Returns the member `key`, or JSON null if it is missing or `object` is not an object.
template <class AnyJson>
const AnyJson& Field(const AnyJson& object, std::string_view key) {
  static const AnyJson kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

// Serializes on one line. Bytes that are not UTF-8 are replaced.
std::string Dump(const Json& value);

}  // namespace hearth
