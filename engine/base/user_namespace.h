// In a user namespace, the kernel reports every uid that has no mapping as one overflow uid,
// usually 65534. That number then stands for any number of users.
#pragma once

#include <sys/types.h>

#include "engine/base/result.h"

namespace hearth {

// Refuses a caller whose uid is the overflow uid, since several users may share it.
Status CheckUidIsMapped(uid_t uid);

bool IsGidMapped(gid_t gid);

}  // namespace hearth
