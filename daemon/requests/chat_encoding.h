// Renders a chat with the model's template and tokenizes it, checking that no message is lost.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/base/names.h"
#include "engine/tasks/generate/tool_set.h"

namespace hearth {

// Fails for a role other than system, user, assistant and tool, unless the template handles that
// role specially. `role` must come from CanonicalRole.
Status CheckRole(const TextModel& text, const std::string& role, const std::string& variables_json);

// Fails if the template leaves out the text of any message.
Result<std::vector<TokenId>> EncodeWholeChat(const TextModel& text,
                                             const std::optional<ToolSet>& tool_set,
                                             std::span<const ToolMessage> messages,
                                             const std::string& variables_json);

}  // namespace hearth
