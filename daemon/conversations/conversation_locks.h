// Runs the requests on one conversation one at a time, in order of arrival. Belongs to the thread
// of `owner`.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "daemon/base/call.h"
#include "daemon/base/workers.h"
#include "daemon/conversations/conversation_store.h"

namespace hearth {

class ConversationLocks {
 public:
  // The conversation stays locked until the last copy of its lease is destroyed, on any thread.
  using Lease = std::shared_ptr<const void>;
  // Runs once the lock is granted. If the task fails, the call is refused.
  using Task = std::function<Status(Lease)>;

  explicit ConversationLocks(Workers& owner) : owner_(owner) {}

  // Returns false if the call has to wait for the lock. The caller should then arrange a Sweep.
  bool Acquire(const ConversationKey& key, std::shared_ptr<const Call> call, bool erases,
               Task task);

  // Ends the calls that were cancelled while they waited. If a waiting call `erases`, Sweep also
  // cancels the turns ahead of it whose clients are stalled. Returns whether it cancelled any turn.
  bool Sweep();

 private:
  struct Waiter {
    std::shared_ptr<const Call> call;
    bool erases;
    Task task;
  };
  struct Lock {
    std::weak_ptr<const Call> holder;
    std::deque<Waiter> waiters;
  };

  void GrantNext(const ConversationKey& key);

  Workers& owner_;
  std::map<ConversationKey, Lock> held_;
};

}  // namespace hearth
