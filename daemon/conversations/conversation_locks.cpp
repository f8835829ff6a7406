#include "daemon/conversations/conversation_locks.h"

#include <algorithm>
#include <utility>

namespace hearth {

bool ConversationLocks::Acquire(const ConversationKey& key, std::shared_ptr<const Call> call,
                                bool erases, Task task) {
  const auto [entry, is_free] = held_.try_emplace(key);
  entry->second.waiters.push_back({std::move(call), erases, std::move(task)});
  if (is_free) GrantNext(key);
  return is_free;
}

void ConversationLocks::GrantNext(const ConversationKey& key) {
  std::deque<Waiter>& waiters = held_[key].waiters;
  if (waiters.empty()) {
    held_.erase(key);
    return;
  }
  const Waiter next = std::move(waiters.front());
  waiters.pop_front();
  held_[key].holder = next.call;
  const auto release = [this, key](const void*) { owner_.Post([this, key] { GrantNext(key); }); };
  next.call->Attempt([&] { return next.task(Lease(nullptr, release)); });
}

bool ConversationLocks::Sweep() {
  bool cancelled_one = false;
  for (auto& [key, lock] : held_) {
    auto& [holder, waiters] = lock;
    std::erase_if(waiters, [](const Waiter& waiter) {
      const bool cancelled = waiter.call->cancelled();
      if (cancelled) waiter.call->FinishCancelled();
      return cancelled;
    });
    const auto cancel_if_stalled = [&](const std::shared_ptr<const Call>& call) {
      if (!call || !call->peer().stalled || call->cancelled()) return;
      call->Cancel();
      cancelled_one = true;
    };
    const auto last_eraser =
        std::ranges::find(waiters.rbegin(), waiters.rend(), true, &Waiter::erases);
    if (last_eraser == waiters.rend()) continue;
    cancel_if_stalled(holder.lock());
    for (auto earlier = last_eraser; earlier != waiters.rend(); ++earlier) {
      if (!earlier->erases) cancel_if_stalled(earlier->call);
    }
  }
  return cancelled_one;
}

}  // namespace hearth
