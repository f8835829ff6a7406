// JSON Schema's string formats, as patterns.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hearth {

// Every text that the pattern matches has the format, but some formats allow more than that. The
// pattern is empty for a format that any text has. Returns nullopt for an unknown format.
std::optional<std::string> PatternOfFormat(std::string_view format);

// Whether that pattern leaves out values that are in real use, such as a URI of another scheme.
bool IsNarrowed(std::string_view format);

}  // namespace hearth
