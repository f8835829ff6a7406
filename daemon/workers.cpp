#include "daemon/workers.h"

#include <pthread.h>

#include <utility>

namespace hearth {

Workers::Workers(const char* name, int threads) {
  for (int thread = 0; thread < threads; ++thread) {
    threads_.emplace_back([this, name](const std::stop_token& stop) {
      pthread_setname_np(pthread_self(), name);
      Work(stop);
    });
  }
}

void Workers::Post(uid_t uid, std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (stopped_) return;
  tasks_[uid].push_back(std::move(task));
  ++unfinished_;
  posted_.notify_one();
}

void Workers::Drain() {
  std::unique_lock lock(mutex_);
  finished_.wait(lock, [this] { return unfinished_ == 0 || stopped_; });
}

void Workers::Stop() {
  threads_.clear();
  // Destroying a task may post another, so that happens without the lock.
  decltype(tasks_) dropped;
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  dropped.swap(tasks_);
}

void Workers::Work(const std::stop_token& stop) {
  for (;;) {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, stop, [this] { return !tasks_.empty(); });
    if (stop.stop_requested()) return;
    auto next = tasks_.upper_bound(last_uid_);
    if (next == tasks_.end()) next = tasks_.begin();
    last_uid_ = next->first;
    std::function<void()> task = std::move(next->second.front());
    next->second.pop_front();
    if (next->second.empty()) tasks_.erase(next);
    lock.unlock();
    std::exchange(task, nullptr)();
    lock.lock();
    if (--unfinished_ == 0) finished_.notify_all();
  }
}

}  // namespace hearth
