// Logs why requests and connections were refused, with a rate limit for each user. Belongs to the
// event loop's thread.
#pragma once

#include <map>

#include "daemon/base/call.h"

namespace hearth {

class RefusalLog {
 public:
  void Note(const Peer& peer, const ipc::Error& error);

 private:
  Clock::time_point period_end_;
  std::map<uid_t, int> counts_;  // In this period.
};

}  // namespace hearth
