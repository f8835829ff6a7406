// Stops a user's requests that could store text or KV while all of that user's is being erased.
// Without it, a turn that had read its history before would write it back afterwards.
// Belongs to the loop's thread.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "daemon/base/call.h"

namespace hearth {

class ForgetGate {
 public:
  // Counts the call as open until it ends. Refuses it while its user is being forgotten.
  Status Enter(const std::shared_ptr<Call>& call);

  // Cancels the open calls of `uid`, and keeps new ones out until `forget` ends. `on_drained` runs
  // on whichever thread ends the last of them, or at once.
  Status Close(uid_t uid, Call& forget, std::function<void()> on_drained);

 private:
  // Each open call holds it.
  struct OpenCalls {
    ~OpenCalls() {
      if (on_drained) on_drained();
    }

    std::vector<std::weak_ptr<Call>> calls;
    std::function<void()> on_drained;
  };
  struct User {
    std::weak_ptr<OpenCalls> open;
    std::weak_ptr<const void> forgetting;
  };

  Result<std::shared_ptr<OpenCalls>> OpenCallsOf(uid_t uid);

  std::map<uid_t, User> users_;
};

}  // namespace hearth
