#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "engine/base/result.h"

namespace hearth {

// Far deeper than any model's files, and shallow enough for the stack.
inline constexpr int kMaxJsonDepth = 64;

// `what` names the text in a failure.
inline Result<nlohmann::json> ParseJsonObject(std::string_view text, std::string_view what) {
  bool too_deep = false;
  const auto watch_depth = [&](int depth, nlohmann::json::parse_event_t, nlohmann::json&) {
    too_deep = too_deep || depth > kMaxJsonDepth;
    return !too_deep;
  };
  try {
    nlohmann::json json = nlohmann::json::parse(text, watch_depth);
    if (too_deep) {
      return Fail(ErrorCode::kBadFile, "{} nests deeper than {} levels", what, kMaxJsonDepth);
    }
    if (!json.is_object()) return Fail(ErrorCode::kBadFile, "{} is not a JSON object", what);
    return json;
  } catch (const nlohmann::json::exception& error) {
    return Fail(ErrorCode::kBadFile, "{} is not valid JSON: {}", what, error.what());
  }
}

}  // namespace hearth
