#pragma once

#include <string_view>

#include "engine/base/result.h"
#include "engine/text/jinja/value.h"

namespace hearth::jinja {

// The members of a JSON object, in their order. With `marked`, so is every string and key.
Result<Entries> ParseJsonObject(std::string_view json, bool marked);

}  // namespace hearth::jinja
