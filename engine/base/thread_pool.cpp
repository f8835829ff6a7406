#include "engine/base/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>

namespace hearth {
namespace {

// Longer than the gap between two steps (sampling), far shorter than any gap between requests.
constexpr std::chrono::microseconds kSpinTime(2000);

// About 10 microseconds of polling between yields, which hand a shared core to whoever has work.
constexpr int kPollsPerYield = 256;

void Relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

template <class Condition>
bool Poll(const Condition& holds) {
  for (int poll = 0; poll < kPollsPerYield; ++poll) {
    if (holds()) return true;
    Relax();
  }
  std::this_thread::yield();
  return false;
}

template <class Condition>
bool SpinUntil(const Condition& holds) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!Poll(holds)) {
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  return true;
}

}  // namespace

int AvailableCpus() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  return std::min(CPU_COUNT(&allowed), kMaxThreads);
}

ThreadPool::ThreadPool(int threads) {
  for (int thread = 1; thread < std::min(threads, kMaxThreads); ++thread) {
    workers_.emplace_back([this, thread] { Work(thread); });
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++wakeups_;
  wakeups_.notify_all();
}

void ThreadPool::Run(int count, const void* context, Function function) {
  function_ = function;
  context_ = context;
  count_ = count;
  unfinished_.store(count, std::memory_order_relaxed);
  unclaimed_ = count;
  if (sleepers_ > 0) {
    ++wakeups_;
    wakeups_.notify_all();
  }
  RunTasks(0);
  while (!Poll([this] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
}

void ThreadPool::RunTasks(int thread) {
  int finished = 0;
  for (int left = 0; (left = unclaimed_.fetch_sub(1, std::memory_order_acquire)) > 0; ++finished) {
    function_(context_, count_ - left, thread);
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::Work(int thread) {
  const auto called = [this] { return unclaimed_ > 0 || stopping_; };
  while (!stopping_) {
    if (SpinUntil(called)) {
      RunTasks(thread);
      continue;
    }
    // Run raises `unclaimed_` and then reads `sleepers_`; this does the reverse, so one sees the
    // other.
    const uint32_t seen = wakeups_;
    ++sleepers_;
    if (!called()) wakeups_.wait(seen);
    --sleepers_;
  }
}

}  // namespace hearth
