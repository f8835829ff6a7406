#include "daemon/base/workers.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

namespace hearth {

Workers::Workers(const char* name, int threads) : free_for_background_(std::max(1, threads - 1)) {
  for (int thread = 0; thread < threads; ++thread) {
    threads_.emplace_back([this, name](const std::stop_token& stop) {
      pthread_setname_np(pthread_self(), name);
      Work(stop);
    });
  }
}

void Workers::Add(const Owner& owner, Task task) {
  const std::lock_guard lock(mutex_);
  if (stopped_) return;
  tasks_[owner].push_back(std::move(task));
  ++unfinished_;
  posted_.notify_one();
}

void Workers::Sweep() {
  std::list<Task> cancelled;
  {
    const std::lock_guard lock(mutex_);
    for (auto& [owner, tasks] : tasks_) {
      for (auto next = tasks.begin(); next != tasks.end();) {
        const auto task = next++;
        if (task->cancelled()) cancelled.splice(cancelled.end(), tasks, task);
      }
    }
    std::erase_if(tasks_, [](const auto& entry) { return entry.second.empty(); });
    unfinished_ -= static_cast<int>(cancelled.size());
    if (unfinished_ == 0) finished_.notify_all();
  }
  for (const Task& task : cancelled) task.call->FinishCancelled();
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

std::set<Flow> Workers::ReadyFlows() const {
  std::set<Flow> flows;
  for (const auto& [flow, tasks] : tasks_) {
    if (flow && (flow->priority != ipc::PRIORITY_BACKGROUND || free_for_background_ > 0))
      flows.insert(*flow);
  }
  return flows;
}

void Workers::Work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  for (;;) {
    const auto has_own = [this] { return tasks_.contains(std::nullopt); };
    posted_.wait(lock, stop, [&] { return has_own() || !ReadyFlows().empty(); });
    if (stop.stop_requested()) return;
    const Owner owner = has_own() ? Owner() : fair_share_.Choose(ReadyFlows()).front();
    const int in_background = owner && owner->priority == ipc::PRIORITY_BACKGROUND ? 1 : 0;
    Task task = std::move(tasks_[owner].front());
    tasks_[owner].pop_front();
    if (tasks_[owner].empty()) tasks_.erase(owner);
    free_for_background_ -= in_background;
    lock.unlock();
    const Clock::time_point start = Clock::now();
    task.cancelled() ? task.call->FinishCancelled() : task.run();
    task = {};
    const double seconds = std::min(Seconds(Clock::now() - start), FairShare::kLongestSliceSeconds);
    lock.lock();
    if (owner) fair_share_.Charge(*owner, seconds);
    free_for_background_ += in_background;
    if (in_background > 0 && !tasks_.empty()) posted_.notify_one();
    if (--unfinished_ == 0) finished_.notify_all();
  }
}

}  // namespace hearth
