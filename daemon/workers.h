// Threads that run posted tasks, oldest first, and sleep when there are none.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace hearth {

class Workers {
 public:
  // `name` is what ps and top show, and must be a literal of at most 15 characters.
  Workers(const char* name, int threads);
  ~Workers() { Stop(); }

  // From any thread. A task must not throw.
  void Post(std::function<void()> task);

  // Waits for the tasks that have begun. No other task will run.
  void Stop() { threads_.clear(); }

 private:
  void Work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace hearth
