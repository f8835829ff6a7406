#pragma once

#include <sys/types.h>

#include <string>

namespace hearth {

// Whose tokens some KV holds, within a user: a conversation's label, or kNoConversation.
using KvOwner = std::string;
inline constexpr char kNoConversation[] = "";

// KV is shared only within one scope. The KV type and the kernel set are the same for the whole
// life of the process, so they need no place here.
struct KvScope {
  uid_t uid = 0;
  std::string package;  // Its content hash.

  bool operator==(const KvScope&) const = default;
};

}  // namespace hearth
