// Reads a model's JSON files, as Python writes them.
#pragma once

#include <span>
#include <string_view>

#include "engine/base/file.h"
#include "engine/base/json.h"
#include "engine/base/result.h"

namespace hearth {

// Also accepts Infinity. Fails with kBadFile, and `what` names the text in the message.
Result<nlohmann::json> ParseJsonObject(std::string_view text, std::string_view what);

// Reads the file from the first of `folders` that has it. Returns JSON null if none does.
Result<nlohmann::json> ReadJsonFile(std::span<const Path> folders, const char* name);

}  // namespace hearth
