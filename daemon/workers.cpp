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

void Workers::Post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  posted_.notify_one();
}

void Workers::Work(const std::stop_token& stop) {
  for (;;) {
    std::unique_lock lock(mutex_);
    posted_.wait(lock, stop, [this] { return !tasks_.empty(); });
    if (stop.stop_requested()) return;
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace hearth
