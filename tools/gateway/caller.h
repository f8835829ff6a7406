// Which local user is at the other end of a TCP connection.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "engine/base/result.h"

namespace hearth::gateway {

// Asks the kernel which user owns the socket at the other end of `connection`. That socket must be
// in this network namespace.
Result<uid_t> CallerOf(int connection);

// Looks the user's groups up in the system's databases, because the kernel reports only the uid.
std::vector<uint32_t> GroupsOf(uid_t uid);

}  // namespace hearth::gateway
