// Which local user is at the other end of a TCP connection.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "engine/base/result.h"

namespace hearth::gateway {

// Asks the kernel who owns the other end of `connection`, which must be in this network namespace.
Result<uid_t> CallerOf(int connection);

// As the system's databases have them, since the kernel tells only the uid.
std::vector<uint32_t> GroupsOf(uid_t uid);

}  // namespace hearth::gateway
