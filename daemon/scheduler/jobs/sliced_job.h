// A job that advances alone, in slices, and whose tensors may not fit beside others'.
#pragma once

#include <functional>
#include <optional>

#include "daemon/scheduler/jobs/fiber.h"
#include "daemon/scheduler/jobs/model_job.h"
#include "engine/generic/ops/op_call.h"

namespace hearth {

class SlicedJob : public ModelJob {
 public:
  using ModelJob::ModelJob;

  bool done() const final { return failure_ || (!in_step() && completed()); }
  void Fail(const Error& error) final { failure_ = error; }
  void Finish() final;

  // Computes for some tens of milliseconds, and may stop in the middle of a node. After a failure,
  // the job must start over or fail.
  Status Advance(const OpContext& context);
  // What the last slice wants read, on another thread, before the next. Null for nothing.
  std::function<void()> TakeRead() { return std::exchange(read_, nullptr); }

  // Frees what can be computed again.
  void StartOver();

 protected:
  virtual Status Step(const OpContext& context) = 0;
  virtual void DropTensors() = 0;
  virtual bool completed() const = 0;
  virtual ipc::Event LastEvent() = 0;

  // Whether a Step has paused halfway.
  bool in_step() const { return fiber_ && fiber_->paused(); }

  // These two end the slice. The first does, so that a client that does not read is noticed.
  void SendLarge(ipc::Event event);
  void ReadAside(std::function<void()> read) { read_ = std::move(read); }

  ipc::Event FinishEvent() const;

 private:
  void TakeSteps(OpContext context);

  std::optional<Error> failure_;
  std::unique_ptr<Fiber> fiber_;
  TimeSlice slice_{.yield = [this] { fiber_->Pause(); }};
  Status stepped_;
  std::function<void()> read_;
  bool sent_ = false;
};

}  // namespace hearth
