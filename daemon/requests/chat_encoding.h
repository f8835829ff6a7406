// A chat's messages as the model's template writes them, with none of them lost on the way.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/base/names.h"
#include "engine/tasks/generate/tool_set.h"

namespace hearth {

// Refuses a role that is none of system, user, assistant and tool, unless the template has a case
// of its own for it. `role` is as CanonicalRole gives it.
Status CheckRole(const TextModel& text, const std::string& role, const std::string& variables_json);

// Refuses a chat of which the template leaves out a message's text.
Result<std::vector<TokenId>> EncodeWholeChat(const TextModel& text,
                                             const std::optional<ToolSet>& tool_set,
                                             std::span<const ToolMessage> messages,
                                             const std::string& variables_json);

}  // namespace hearth
