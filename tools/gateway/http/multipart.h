// Reads a body of the type multipart/form-data (RFC 7578).
#pragma once

#include <map>
#include <string_view>

#include "engine/base/result.h"

namespace hearth::gateway {

// Each field's name and content, which point into `body`.
using Form = std::multimap<std::string_view, std::string_view>;

Result<Form> ParseForm(std::string_view content_type, std::string_view body);

}  // namespace hearth::gateway
