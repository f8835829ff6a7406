#pragma once

#include <string>
#include <string_view>

#include "engine/base/result.h"

namespace hearth {

// A name is short UTF-8 without control characters, so it is safe in a message or a log. `what` is
// for the refusal: "model name". It is quick enough for the loop.
Status CheckName(std::string_view what, std::string_view name);

// Changes only ASCII letters.
std::string Lowered(std::string text);

// A chat message's role in lower case. "developer" becomes "system", or most templates would drop
// it.
std::string CanonicalRole(std::string role);

}  // namespace hearth
