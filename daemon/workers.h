// Threads that run posted tasks, and sleep when there are none. Users take turns, so that one with
// many tasks does not hold up the others. One user's tasks start in order.
#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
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
  void Post(uid_t uid, std::function<void()> task);

  // Waits until no task is left.
  void Drain();

  // Waits for the tasks that have begun. Any other, now or later, is destroyed without being run.
  void Stop();

 private:
  void Work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::condition_variable finished_;
  int unfinished_ = 0;
  std::map<uid_t, std::deque<std::function<void()>>> tasks_;
  uid_t last_uid_ = 0;
  bool stopped_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace hearth
