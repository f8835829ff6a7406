// A request's tools.
#pragma once

#include <string_view>

#include "engine/base/json.h"

namespace hearth {

class ToolSet {
 public:
  // `tools_json` is OpenAI's array of functions, or empty for none.
  static Result<ToolSet> Parse(std::string_view tools_json);

  // Each has a `function` with a `name` of its own.
  const Json& list() const { return list_; }

 private:
  Json list_;
};

}  // namespace hearth
