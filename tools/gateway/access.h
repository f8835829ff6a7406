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

  // Connects to the daemon for the HTTP caller at `host`, whose key has been checked.
  client::Client Connect(int http_socket, const std::string& host) const;
};

}  // namespace hearth::gateway
