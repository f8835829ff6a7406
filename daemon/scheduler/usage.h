// Usage statistics for each app, for `hearth status`. Belongs to the scheduler thread.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "daemon/scheduler/policy/job.h"

namespace hearth {

class Usage {
 public:
  // Adds a job that has ended to its app's totals.
  void Count(Job& job);

  void Forget(uid_t uid) {
    std::erase_if(apps_, [&](const auto& app) { return app.first.first == uid; });
  }

  // Adds the apps and the number of active requests to `status`.
  void Describe(const Jobs& jobs, ipc::DaemonStatus& status);

 private:
  using Key = std::pair<uid_t, std::string>;

  Key KeyOf(const Job& job);

  std::map<Key, ipc::AppStatus> apps_;
};

}  // namespace hearth
