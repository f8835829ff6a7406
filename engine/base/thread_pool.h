// The threads that compute.
//
//   ThreadPool pool(2);
//   pool.For(panels, [&](int panel, int thread) { Multiply(panel, scratch[thread]); });
//
// The caller is thread 0. Tasks are claimed one at a time, and a loop ends when its tasks are done,
// not when every thread has turned up, so a slowed core only takes fewer of them. Workers spin
// briefly between loops and then sleep: an idle pool uses no CPU. One thread at a time may call
// For, and never from inside a task.
#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "engine/base/memory.h"

namespace hearth {

inline constexpr int kMaxThreads = 256;

// How many CPUs this process may run on.
int AvailableCpus();

class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  template <class Task>
  void For(int count, const Task& task) {
    if (count <= 1 || workers_.empty()) {
      for (int index = 0; index < count; ++index) task(index, 0);
      return;
    }
    Run(count, &task, [](const void* context, int index, int thread) {
      (*static_cast<const Task*>(context))(index, thread);
    });
  }

 private:
  using Function = void (*)(const void* context, int index, int thread);

  void Run(int count, const void* context, Function function);
  void RunTasks(int thread);
  void Work(int thread);

  // Written before `unclaimed_` is raised, and read only by a thread that holds a task.
  Function function_ = nullptr;
  const void* context_ = nullptr;
  int count_ = 0;

  alignas(kCacheLineBytes) std::atomic<int> unclaimed_ = 0;
  alignas(kCacheLineBytes) std::atomic<int> unfinished_ = 0;
  alignas(kCacheLineBytes) std::atomic<int> sleepers_ = 0;
  std::atomic<uint32_t> wakeups_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace hearth
