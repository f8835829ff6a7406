// What each app has asked of the scheduler, for `hearth status`. Belongs to the scheduler's thread.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "daemon/scheduler/policy/job.h"

namespace hearth {

class Usage {
 public:
  // Of a job that ends.
  void Count(Job& job);

  void Forget(uid_t uid) {
    std::erase_if(apps_, [&](const auto& app) { return app.first.first == uid; });
  }

  // Adds the apps, and the number of active requests.
  void Describe(const Jobs& jobs, ipc::DaemonStatus& status);

 private:
  using Key = std::pair<uid_t, std::string>;

  Key KeyOf(const Job& job);

  std::map<Key, ipc::AppStatus> apps_;
};

}  // namespace hearth
