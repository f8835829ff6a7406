// Counts the gateway's requests, and writes them in Prometheus's text format. Any thread may use
// it.
#pragma once

#include <map>
#include <mutex>

#include "tools/gateway/exchange.h"

namespace hearth::gateway {

class Metrics {
 public:
  // `route` is the router's name for it, never the caller's path.
  void Count(std::string_view route, int status, double seconds, const Usage& usage);

  std::string Text(const hearth_daemon_status& daemon) const;

 private:
  struct Tally {
    uint64_t requests = 0;
    double seconds = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::pair<std::string_view, int>, Tally> tallies_;
  Usage total_;
};

}  // namespace hearth::gateway
