// Decides who may use the gateway. A web page can make a browser send requests to loopback. So
// without an API key the Host header must name loopback, and any Origin header must be on the
// allowed list whether there is a key or not.
#pragma once

#include <string>
#include <vector>

#include "ipc/client/hearth.hpp"

namespace hearth::gateway {

struct Access {
  std::string daemon_socket;
  std::string key;
  std::vector<std::string> origins;

  // These throw an ApiError to refuse the request. The key may be in either header.
  void CheckHostAndOrigin(const std::string& host, const std::string& origin) const;
  void CheckKey(const std::string& authorization, const std::string& api_key) const;

  // Connects to the daemon for the HTTP caller at `host`. If the caller is local and the daemon
  // trusts this gateway, the connection acts as the caller's uid. Otherwise it acts as the
  // gateway's user, which is allowed only for callers with the key, root, and the gateway's own
  // user.
  client::Client Connect(int http_socket, const std::string& host) const;
};

// Returns the host part of "HOST", "HOST:PORT" or "[HOST]:PORT".
std::string HostOf(const std::string& address);
bool IsLoopback(const std::string& host);

}  // namespace hearth::gateway
