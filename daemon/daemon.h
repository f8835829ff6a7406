// The daemon's life cycle: starting, reloading, the systemd watchdog, and stopping.
#pragma once

#include <functional>

#include "daemon/config/config.h"

namespace hearth {

// Serves until SIGTERM or SIGINT, or until it has been idle for long enough. `read_config` is
// called at the start and for each SIGHUP.
Status RunDaemon(const std::function<Result<Config>()>& read_config);

}  // namespace hearth
