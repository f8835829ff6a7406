// Threads that run posted tasks, and sleep when there are none. They share their time among flows
// as the scheduler does, and one flow's tasks start in order.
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

  // The daemon's own task. Those start in order, and before any flow's.
  void Post(std::function<void()> task) { Add(std::nullopt, {std::move(task)}); }
  void Post(const Flow& flow, std::function<void()> task) { Add(flow, {std::move(task)}); }
  // If the call is cancelled before the task starts, it ends as cancelled instead.
  void PostCancellable(const std::shared_ptr<const Call>& call, std::function<void()> task) {
    Add(call->flow(), {std::move(task), call});
  }

  // Ends such calls now, rather than when their turn comes.
  void Sweep();

  // Waits until no task is left.
  void Drain();

  // Waits for the tasks that have begun. Any other, now or later, is destroyed without being run.
  void Stop();

 private:
  struct Task {
    std::function<void()> run;
    std::shared_ptr<const Call> call;  // Null if it runs in any case.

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
  int free_for_background_;  // One of several threads is kept for what is more urgent.
  std::map<Owner, std::list<Task>> tasks_;
  FairShare fair_share_;
  bool stopped_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace hearth
