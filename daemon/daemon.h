#pragma once

#include "daemon/config.h"

namespace hearth {

// Serves until SIGTERM or SIGINT. What `config` leaves unset takes its default.
Status RunDaemon(Config config);

}  // namespace hearth
