// Renders a chat with the model's template and tokenizes it, checking that no message is lost.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daemon/base/names.h"
#include "engine/tasks/generate/chat/tool_prompt.h"

namespace hearth {

// Fails for a role other than system, user, assistant and tool, unless the template handles that
// role specially. `role` must come from CanonicalRole.
Status CheckRole(const TextModel& text, const std::string& role, const std::string& variables_json);

// Joins messages that the template does not take apart, such as two of the system. Fails if it
// still leaves out the text of any. With `continues_last`, the prompt ends with the last message's
// text.
Result<std::vector<TokenId>> EncodeWholeChat(const ChatSetting& setting,
                                             std::vector<ToolMessage> messages,
                                             bool continues_last);

}  // namespace hearth
