// Tells the log why requests and connections were refused. Belongs to the loop's thread.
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
