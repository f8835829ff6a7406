#pragma once

#include <sys/types.h>

#include <string>

namespace hearth {

// KV is shared only within one scope. The KV type and the kernel set are the same for the whole
// life of the process, so they need no place here.
struct KvScope {
  uid_t uid = 0;
  std::string package;  // Its content hash.

  bool operator==(const KvScope&) const = default;
};

}  // namespace hearth
