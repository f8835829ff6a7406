// Worker threads that run posted tasks, and sleep when there are none. They divide their time among
// flows as the scheduler does, and the tasks of one flow start in order.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "daemon/base/call.h"

namespace hearth {

// Any thread may post. A task must not throw.
class Workers {
 public:
  // `name` is what ps and top show, and must be a literal of at most 15 characters.
  Workers(const char* name, int threads);
  ~Workers() { Stop(); }

  // Posts a task of the daemon's own. Such tasks start in order, and before the tasks of any flow.
  void Post(std::function<void()> task) { Add(std::nullopt, {std::move(task)}); }
  void Post(const Flow& flow, std::function<void()> task) { Add(flow, {std::move(task)}); }
  // If the call is cancelled before the task starts, the task is skipped and the call is ended.
  void PostCancellable(const std::shared_ptr<const Call>& call, std::function<void()> task) {
    Add(call->flow(), {std::move(task), call});
  }

  // Ends the cancelled calls of PostCancellable now, without waiting for their tasks to come up.
  void Sweep();

  // Waits until no task is left.
  void Drain();

  // Waits for the running tasks. Tasks that are queued or posted later are destroyed without
  // running.
  void Stop();

 private:
  struct Task {
    std::function<void()> run;
    std::shared_ptr<const Call> call;  // Null for a task that cannot be cancelled.

    bool cancelled() const { return call && call->cancelled(); }
  };
  using Owner = std::optional<Flow>;

  void Add(const Owner& owner, Task task);
  std::set<Flow> ReadyFlows() const;
  void Work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::condition_variable finished_;
  int unfinished_ = 0;
  // Threads that background tasks may still take. With several threads, one is reserved for more
  // urgent tasks.
  int free_for_background_;
  std::map<Owner, std::list<Task>> tasks_;
  FairShare fair_share_;
  bool stopped_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace hearth
