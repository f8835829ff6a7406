#pragma once

#include <string_view>

#include "engine/base/result.h"
#include "engine/text/jinja/value.h"

namespace hearth::jinja {

// Returns the members of a JSON object, in order. With `marked`, every string and key is marked as
// the caller's text.
Result<Entries> ParseJsonObject(std::string_view json, bool marked);

}  // namespace hearth::jinja
