// Changes to a chat that OpenAI allows, for templates that do not take it as it is.
#pragma once

#include <span>
#include <vector>

#include "engine/tasks/generate/chat/tool_prompt.h"

namespace hearth {

using MessageChange = void (*)(std::vector<ToolMessage>&);

// In the order in which they apply. docs/conversations.md lists them.
std::span<const MessageChange> MessageChanges();

}  // namespace hearth
