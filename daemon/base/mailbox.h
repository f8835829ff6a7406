// A task queue through which other threads reach the scheduler thread. That thread runs the posted
// tasks between slices.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>

#include "daemon/base/call.h"

namespace hearth {

class Mailbox {
 public:
  void Post(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    posted_.notify_one();
  }

  // Blocks until a task is posted, a stop is requested, or `until` has come.
  void Wait(const std::stop_token& stop, std::optional<Clock::time_point> until) {
    std::unique_lock lock(mutex_);
    const auto has_tasks = [this] { return !tasks_.empty(); };
    until ? posted_.wait_until(lock, stop, *until, has_tasks) : posted_.wait(lock, stop, has_tasks);
  }

  // Runs the posted tasks. Returns false if there were none. If one throws, the rest stay.
  bool RunPosted() {
    std::unique_lock lock(mutex_);
    const size_t count = tasks_.size();
    for (size_t run = 0; run < count; ++run) {
      std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
    }
    return count > 0;
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> tasks_;
};

}  // namespace hearth
