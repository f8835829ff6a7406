// The pool of compute threads.
//
//   ThreadPool pool(2);
//   pool.For(panels, [&](int panel, int thread) { Multiply(panel, scratch[thread]); });
//
// The caller is thread 0. Each thread works through its own range of tasks in order, so that it
// reads memory sequentially, and then steals tasks from the ends of the other threads' ranges. A
// loop ends when its tasks are done, without waiting for every thread to wake, so a slow core just
// does fewer tasks, and a worker on a little core leaves the last ones to the big cores. Workers
// spin briefly between loops and then sleep: an idle pool uses no CPU. One thread at a time may
// call For, and never from inside a task.
#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "engine/base/core_speeds.h"
#include "engine/base/memory.h"

namespace hearth {

inline constexpr int kMaxThreads = 256;

// How many CPUs this process may run on.
int AvailableCpus();

class ThreadPool {
 public:
  explicit ThreadPool(int threads, CoreSpeeds speeds = CoreSpeeds::Read());
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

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
  int UnclaimedTasks() const;
  void Work(int thread);

  // A thread's range of unclaimed tasks: the first in the high 32 bits, and the end in the low.
  struct alignas(kCacheLineBytes) Share {
    std::atomic<uint64_t> tasks = 0;
  };

  // Written before the shares are assigned, and read only by a thread that has claimed a task.
  Function function_ = nullptr;
  const void* context_ = nullptr;

  const CoreSpeeds speeds_;
  std::vector<Share> shares_;
  alignas(kCacheLineBytes) std::atomic<int> unfinished_ = 0;
  alignas(kCacheLineBytes) std::atomic<int> sleepers_ = 0;
  std::atomic<uint32_t> wakeups_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace hearth
