// JSON from a client, with its keys in order. It needs nlohmann-json.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "engine/base/result.h"

namespace hearth {

using Json = nlohmann::ordered_json;

// Copying a value recurses, and an ordered object finds a key by looking at each.
inline constexpr size_t kMaxJsonNesting = 64;
inline constexpr int kMaxJsonMembers = 4096;

// Follows the brackets of JSON text, without checking it.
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

// Not for a callback of the parser, which then takes time in the square of an object's size.
inline bool NestsTooDeep(std::string_view text) {
  JsonBrackets brackets;
  for (const char byte : text) {
    brackets.Push(byte);
    if (brackets.depth() > kMaxJsonNesting) return true;
  }
  return false;
}

// Without the "[json.exception.KIND]" that leads it.
inline std::string_view Cause(const Json::exception& error) {
  const std::string_view what = error.what();
  return what.substr(what.find(' ') + 1);
}

// `what` names the text in a failure.
inline Result<Json> ParseJson(std::string_view text, std::string_view what) {
  JsonBrackets brackets;
  for (const char byte : text) {
    brackets.Push(byte);
    if (brackets.depth() <= kMaxJsonNesting && brackets.members() <= kMaxJsonMembers) continue;
    return Fail(ErrorCode::kInvalidArgument,
                "{} passes the limit of {} levels, or of {} keys in an object", what,
                kMaxJsonNesting, kMaxJsonMembers);
  }
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    return Fail(ErrorCode::kInvalidArgument, "{} is not valid JSON: {:.300}", what, Cause(error));
  }
}

// Null if there is none.
inline const Json& Member(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

inline std::string Dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace hearth
