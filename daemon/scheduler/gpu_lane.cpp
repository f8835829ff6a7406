#include "daemon/scheduler/gpu_lane.h"

#include <utility>

namespace hearth {
namespace {

// Some drivers take minutes to compile with a cold cache. Past this, the watchdog should act.
constexpr std::chrono::minutes kLongestWait(10);

}  // namespace

gpu::Aside GpuLane::aside() {
  return [this](FunctionRef<void()> task) {
    Fiber* fiber = Fiber::Current();
    if (fiber == nullptr) return task();
    wanted_ = task;
    fiber->Pause();
  };
}

bool GpuLane::Forward(std::function<void()> then) {
  if (!wanted_) return false;
  if (!thread_) thread_.emplace("gpu", 1);
  if (waits_++ == 0) moved_ = Clock::now();
  thread_->Post([this, task = *std::exchange(wanted_, std::nullopt), then = std::move(then)] {
    const Clock::time_point start = Clock::now();
    task();
    mailbox_.Post([this, then, seconds = Seconds(Clock::now() - start)] {
      --waits_;
      moved_ = Clock::now();
      last_seconds_ = seconds;
      if (!stopped_) then();
    });
  });
  return true;
}

Status GpuLane::Start(std::function<void()> work, Done done) {
  if (!fiber_) {
    HEARTH_ASSIGN(fiber_, Fiber::Create());
  }
  done_ = std::move(done);
  seconds_ = 0;
  Continue([&] { fiber_->Run(std::move(work)); });
  return {};
}

void GpuLane::Continue(FunctionRef<void()> run_fiber) {
  try {
    run_fiber();
  } catch (...) {
    std::exchange(done_, nullptr)(seconds_);
    throw;
  }
  const bool waits = Forward([this] {
    seconds_ += last_seconds_;
    Continue([this] { fiber_->Resume(); });
  });
  if (!waits) std::exchange(done_, nullptr)(seconds_);
}

bool GpuLane::is_working() const { return waits_ > 0 && Clock::now() < moved_ + kLongestWait; }

void GpuLane::Stop() {
  stopped_ = true;
  if (thread_) thread_->Stop();
  fiber_.reset();
  done_ = nullptr;
}

}  // namespace hearth
