// Checks and normalizes the names that clients send: models, conversations, apps and roles.
#pragma once

#include <string>
#include <string_view>

#include "engine/base/result.h"

namespace hearth {

// Fails unless `name` is short UTF-8 without control characters, and so safe in a message or a log.
// `what` names it in the error, as in "model name". Fast enough to call on the event loop.
Status CheckName(std::string_view what, std::string_view name);

// Changes only ASCII letters.
std::string Lowered(std::string text);

// Returns a chat message's role in lower case. "developer" becomes "system", because most chat
// templates would drop a developer message.
std::string CanonicalRole(std::string role);

}  // namespace hearth
