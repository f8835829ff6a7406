// What the programs that link both the engine's base and libhearth share.
#pragma once

#include <map>
#include <string>

#include "engine/base/result.h"
#include "ipc/client/hearth.hpp"

namespace hearth {

// libhearth's result as the engine's, for HEARTH_TRY and HEARTH_ASSIGN.
template <class T>
Result<T> Checked(client::Result<T> result) {
  if (!result) return Fail(ErrorCode::kIo, "{}", result.error().message);
  return std::move(*result);
}

// The values of --priority.
inline std::map<std::string, hearth_priority> Priorities() {
  return {{"interactive", HEARTH_PRIORITY_INTERACTIVE},
          {"normal", HEARTH_PRIORITY_NORMAL},
          {"background", HEARTH_PRIORITY_BACKGROUND}};
}

}  // namespace hearth
