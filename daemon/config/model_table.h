// Reads the configuration's table of settings for each model.
#pragma once

#include <toml++/toml.h>

#include "daemon/config/config.h"

namespace hearth {

Status ReadModels(const toml::node& value, Config& config);

// Fails if an alias is used twice, or has settings or an access list of its own. Call it after
// every key has been read.
Status CheckAliases(const Config& config);

}  // namespace hearth
