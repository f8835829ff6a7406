// The file of the lines that a user has typed into `hearth chat`.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "engine/base/result.h"

namespace hearth::cli {

// Empty if this user has no state folder.
std::string ChatHistoryFile();

// Without `uid`, erases the caller's file. Another user's is looked for at the default place in
// their home, so it is missed if their XDG_STATE_HOME moves it.
Status EraseChatHistory(std::optional<uid_t> uid);

}  // namespace hearth::cli
