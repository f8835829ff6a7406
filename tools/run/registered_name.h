// Other runtimes' `run` takes a model's name, so people type `hearth run NAME`.
#pragma once

#include <string>

#include "engine/base/result.h"

namespace hearth {

// Fails with the command to type instead, if `package` is no file but a model that the daemon has.
Status RefuseRegisteredName(const std::string& package);

}  // namespace hearth
