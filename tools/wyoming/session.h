// One Wyoming connection, whose requests run one after another.
#pragma once

#include <string>
#include <vector>

#include "engine/base/result.h"
#include "tools/serving/caller.h"

namespace hearth::wyoming {

struct Settings {
  std::string daemon_socket;
  std::vector<std::string> models;  // Empty offers all.
  hearth_priority priority = HEARTH_PRIORITY_INTERACTIVE;
};

// Serves the caller until it leaves, or until a request fails. The caller is then told the cause,
// and the connection ends: a client that does not know `error` events would wait for ever.
void Serve(const serving::Caller& caller, const Settings& settings);

// Sends an `error` event, without waiting for the caller.
void Refuse(int connection, const std::string& code, const std::string& cause);

}  // namespace hearth::wyoming
