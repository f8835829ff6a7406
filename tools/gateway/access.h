// Who may use the gateway. A web page can make a browser send requests to loopback, so without a
// key the Host must be this machine's, and with or without one an Origin must be allowed.
#pragma once

#include <string>
#include <vector>

#include "ipc/client/hearth.hpp"

namespace hearth::gateway {

struct Access {
  std::string daemon_socket;
  std::string key;
  std::vector<std::string> origins;

  // These throw an ApiError.
  void CheckPlace(const std::string& host, const std::string& origin) const;
  void CheckKey(const std::string& authorization) const;

  // A connection to the daemon for the caller at `host`. It is that user's own if the daemon trusts
  // this gateway and the caller is local. Otherwise it is the gateway's, which only a caller with
  // the key, root and the gateway's own user get.
  client::Client Connect(int http_socket, const std::string& host) const;
};

// Of "HOST", "HOST:PORT" or "[HOST]:PORT".
std::string HostOf(const std::string& address);
bool IsLoopback(const std::string& host);

}  // namespace hearth::gateway
