#include "engine/base/json.h"

#include <type_traits>

namespace hearth {
namespace {

// The limits are checked first, by the brackets alone. A callback of the parser could check them,
// but then parsing takes time in the square of an object's size.
template <class AnyJson>
Result<AnyJson> ParseWithinLimits(std::string_view text, std::string_view what) {
  JsonBrackets brackets;
  for (const char byte : text) {
    brackets.Push(byte);
    const bool is_too_deep = brackets.depth() > kMaxJsonNesting;
    if constexpr (std::is_same_v<AnyJson, Json>) {
      HEARTH_REQUIRE(!is_too_deep && brackets.members() <= kMaxJsonMembers,
                     "{} passes the limit of {} levels, or of {} keys in an object", what,
                     kMaxJsonNesting, kMaxJsonMembers);
    } else {
      HEARTH_REQUIRE(!is_too_deep, "{} nests deeper than {} levels", what, kMaxJsonNesting);
    }
  }
  try {
    return AnyJson::parse(text);
  } catch (const Json::exception& error) {
    return Fail(ErrorCode::kInvalidArgument, "{} is not valid JSON: {:.300}", what, Cause(error));
  }
}

}  // namespace

std::string_view Cause(const Json::exception& error) {
  const std::string_view what = error.what();
  return what.substr(what.find(' ') + 1);
}

Result<Json> ParseJson(std::string_view text, std::string_view what) {
  return ParseWithinLimits<Json>(text, what);
}

Result<nlohmann::json> ParseUnorderedJson(std::string_view text, std::string_view what) {
  return ParseWithinLimits<nlohmann::json>(text, what);
}

std::string Dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace hearth
