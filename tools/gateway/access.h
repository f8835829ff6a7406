// Who may use the gateway. A web page can make a browser send requests to loopback, so without a
// key the Host must be this machine's, and with or without one an Origin must be allowed.
#pragma once

#include <string>
#include <vector>

namespace hearth::gateway {

struct Access {
  std::string key;
  std::vector<std::string> origins;

  // These throw an ApiError.
  void CheckPlace(const std::string& host, const std::string& origin) const;
  void CheckKey(const std::string& authorization) const;
};

// Of "HOST", "HOST:PORT" or "[HOST]:PORT".
std::string HostOf(const std::string& address);
bool IsLoopback(const std::string& host);

}  // namespace hearth::gateway
