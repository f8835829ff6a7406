#include "daemon/conversations/conversation_locks.h"

#include <utility>

namespace hearth {

void ConversationLocks::Acquire(const ConversationKey& key, std::shared_ptr<const Call> call,
                                Task task) {
  const auto [entry, is_free] = held_.try_emplace(key);
  entry->second.push_back({std::move(call), std::move(task)});
  is_free ? GrantNext(key) : DropCancelled();
}

void ConversationLocks::GrantNext(const ConversationKey& key) {
  std::deque<Waiter>& waiters = held_[key];
  if (waiters.empty()) {
    held_.erase(key);
    return;
  }
  const Waiter next = std::move(waiters.front());
  waiters.pop_front();
  const auto release = [this, key](const void*) {
    owner_.Post(key.uid, [this, key] { GrantNext(key); });
  };
  next.call->Attempt([&] { return next.task(Lease(nullptr, release)); });
}

void ConversationLocks::DropCancelled() {
  for (auto& [key, waiters] : held_) {
    std::erase_if(waiters, [](const Waiter& waiter) {
      const bool cancelled = waiter.call->cancelled();
      if (cancelled) waiter.call->FinishCancelled();
      return cancelled;
    });
  }
}

}  // namespace hearth
