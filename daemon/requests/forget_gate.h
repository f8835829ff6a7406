// While a user's data is being erased (`hearth forget`), blocks that user's requests that could
// store text or KV. Otherwise a turn that had already loaded its history would write it back after
// the erasure. Belongs to the event loop's thread.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "daemon/base/call.h"

namespace hearth {

class ForgetGate {
 public:
  // Counts the call as open until it ends. Fails while the call's user is being erased.
  Status Enter(const std::shared_ptr<Call>& call);

  // Cancels the open calls of `uid`, and refuses new calls until `forget` ends. `on_drained` runs
  // on the thread that ends the last open call, or at once if there is none.
  Status Close(uid_t uid, Call& forget, std::function<void()> on_drained);

 private:
  // Each open call holds a reference, so the destructor runs when the last call ends.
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
