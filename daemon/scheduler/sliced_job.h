// A job that advances alone, in slices, and whose tensors may not fit beside others'.
#pragma once

#include <optional>

#include "daemon/scheduler/job.h"

namespace hearth {

class SlicedJob : public Job {
 public:
  using Job::Job;

  bool done() const final { return failure_ || completed(); }
  void Fail(const Error& error) final { failure_ = error; }

  void Finish() final {
    if (failure_) return call().Refuse(*failure_);
    call().Finish(LastEvent());
  }

  void Advance(const OpContext& context) final {
    // A node is never interrupted, so one large node can take longer.
    const Clock::time_point end = Clock::now() + std::chrono::milliseconds(20);
    do {
      const Status went_on = Step(context);
      if (went_on) continue;
      const bool may_fit = went_on.error().code == ErrorCode::kResourceExhausted && !runs_alone;
      return may_fit ? StartOver() : Fail(went_on.error());
    } while (!done() && state == State::kRunning && !sent_ && Clock::now() < end);
    sent_ = false;
  }

  void StartOver() final {
    if (done()) return;
    DropTensors();
    runs_alone = true;
    state = State::kWaiting;
  }

 protected:
  virtual Status Step(const OpContext& context) = 0;
  virtual void DropTensors() = 0;
  virtual bool completed() const = 0;
  virtual ipc::Event LastEvent() = 0;

  // Ends the slice, so that a client that does not read is noticed.
  void SendLarge(ipc::Event event) {
    call().Send(std::move(event));
    sent_ = true;
  }

  ipc::Event FinishEvent() const {
    ipc::Event event;
    event.mutable_finish()->set_reason(completed() ? ipc::Finish::STOP : call().WhyCancelled());
    return event;
  }

 private:
  std::optional<Error> failure_;
  bool sent_ = false;
};

}  // namespace hearth
