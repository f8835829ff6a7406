#include "engine/base/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <system_error>

#include "engine/base/log.h"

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

// Keeps the calling thread off that CPU, unless it has no other.
void AvoidCpu(int cpu) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  CPU_CLR(cpu, &allowed);
  sched_setaffinity(0, sizeof allowed, &allowed);
}

uint64_t FirstOf(uint64_t tasks) { return tasks >> 32; }
uint64_t EndOf(uint64_t tasks) { return tasks & 0xFFFFFFFF; }

// Returns -1 if there is none.
int Take(std::atomic<uint64_t>& share, bool from_front) {
  uint64_t tasks = share.load(std::memory_order_relaxed);
  while (FirstOf(tasks) < EndOf(tasks)) {
    const uint64_t rest = from_front ? tasks + (uint64_t{1} << 32) : tasks - 1;
    if (share.compare_exchange_weak(tasks, rest, std::memory_order_acquire)) {
      return static_cast<int>(from_front ? FirstOf(tasks) : EndOf(rest));
    }
  }
  return -1;
}

}  // namespace

int AvailableCpus() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  return std::min(CPU_COUNT(&allowed), kMaxThreads);
}

ThreadPool::ThreadPool(int threads, CoreSpeeds speeds)
    : speeds_(std::move(speeds)), shares_(std::clamp(threads, 1, kMaxThreads)) {
  try {
    for (int thread = 1; thread < this->threads(); ++thread) {
      workers_.emplace_back([this, thread] { Work(thread); });
    }
  } catch (const std::system_error& error) {
    // Under a limit on memory or processes. The other threads take the shares of the missing ones.
    Log(LogLevel::kWarning, "only {} of {} threads could start: {}", workers_.size() + 1,
        this->threads(), error.what());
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
  unfinished_.store(count, std::memory_order_relaxed);
  for (uint64_t thread = shares_.size(); thread-- > 0;) {
    const auto boundary = [&](uint64_t index) { return count * index / shares_.size(); };
    shares_[thread].tasks = boundary(thread) << 32 | boundary(thread + 1);
  }
  if (sleepers_ > 0) {
    ++wakeups_;
    wakeups_.notify_all();
  }
  RunTasks(0);
  while (!Poll([this] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
}

void ThreadPool::RunTasks(int thread) {
  // The caller takes whatever is left, on any core.
  const int spared = thread == 0 ? 0 : speeds_.TasksOfFasterCores(sched_getcpu(), threads());
  int finished = 0;
  for (int offset = 0; offset < threads(); ++offset) {
    std::atomic<uint64_t>& share = shares_[(thread + offset) % threads()].tasks;
    for (; spared == 0 || UnclaimedTasks() > spared; ++finished) {
      const int task = Take(share, offset == 0);
      if (task < 0) break;
      function_(context_, task, thread);
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

int ThreadPool::UnclaimedTasks() const {
  uint64_t count = 0;
  for (const Share& share : shares_) {
    const uint64_t tasks = share.tasks;
    count += EndOf(tasks) - FirstOf(tasks);
  }
  return static_cast<int>(count);
}

void ThreadPool::Work(int thread) {
  // The caller also does all that is serial, so the fastest core is kept free for it.
  if (const int fastest = speeds_.Fastest(); fastest >= 0) AvoidCpu(fastest);
  const auto called = [this] { return UnclaimedTasks() > 0 || stopping_; };
  while (!stopping_) {
    if (SpinUntil(called)) {
      RunTasks(thread);
      continue;
    }
    // Run deals the shares and then reads `sleepers_`; this does the reverse, so one sees the
    // other.
    const uint32_t seen = wakeups_;
    ++sleepers_;
    if (!called()) wakeups_.wait(seen);
    --sleepers_;
  }
}

}  // namespace hearth
