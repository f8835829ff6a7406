// Lets the requests on one conversation run one after another, in the order in which they came.
// Belongs to the thread of `owner`.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "daemon/call.h"
#include "daemon/conversations/conversation_store.h"
#include "daemon/workers.h"

namespace hearth {

class ConversationLocks {
 public:
  // The conversation is held until the last copy is gone, on whichever thread.
  using Lease = std::shared_ptr<const void>;
  // If it fails, that ends the call.
  using Task = std::function<Status(Lease)>;

  explicit ConversationLocks(Workers& owner) : owner_(owner) {}

  void Acquire(const ConversationKey& key, std::shared_ptr<const Call> call, Task task);

  // Ends the calls that were cancelled while they waited.
  void DropCancelled();

 private:
  struct Waiter {
    std::shared_ptr<const Call> call;
    Task task;
  };

  void GrantNext(const ConversationKey& key);

  Workers& owner_;
  std::map<ConversationKey, std::deque<Waiter>> held_;
};

}  // namespace hearth
