// Lets the requests on one conversation run one after another, in the order in which they came.
// Belongs to the thread of `owner`.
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
  // The conversation is held until the last copy is gone, on whichever thread.
  using Lease = std::shared_ptr<const void>;
  // If it fails, that ends the call.
  using Task = std::function<Status(Lease)>;

  explicit ConversationLocks(Workers& owner) : owner_(owner) {}

  // False if the call has to wait. A Sweep should then follow.
  bool Acquire(const ConversationKey& key, std::shared_ptr<const Call> call, bool erases,
               Task task);

  // Ends the calls that were cancelled while they waited. For one that `erases`, it cancels the
  // earlier turns whose clients have stopped reading, and then gives true.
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
