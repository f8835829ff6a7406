// Reads the configuration's table of settings for each model.
#pragma once

#include <toml++/toml.h>

#include "daemon/config/config.h"

namespace hearth {

Status ReadModels(const toml::node& value, Config& config);

// Once every key is read: refuses a name that would mean two things.
Status CheckAliases(const Config& config);

}  // namespace hearth
