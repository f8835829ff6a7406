// The rule for callers that come over TCP, where the daemon's socket cannot tell who they are.
#pragma once

#include <string>

#include "ipc/client/hearth.hpp"

namespace hearth::serving {

struct Caller {
  int connection;
  std::string host;
  bool is_invited;  // It has the server's key, or its address is on the server's list.
};

// Connects to the daemon. If the caller is local and the daemon trusts this server, the connection
// acts as the caller's uid. Otherwise it acts as the server's user, which is allowed only for
// invited callers, root, and the server's own user. Others get HEARTH_ERROR_PERMISSION_DENIED.
client::Result<client::Client> ConnectFor(const Caller& caller, const std::string& daemon_socket);

}  // namespace hearth::serving
