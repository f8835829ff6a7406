// The base of jobs that are not batched, such as graphs, embeddings and transcriptions. They run in
// slices of time. Their tensors may not fit beside other jobs', so they can be told to start over.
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

  // Runs one slice of some tens of milliseconds, which may end in the middle of a node. After a
  // failure, the caller must call StartOver or Fail.
  Status Advance(const OpContext& context);
  // Returns a read that must run on another thread before the next slice, or null if there is none.
  std::function<void()> TakeRead() { return std::exchange(read_, nullptr); }

  // Frees the tensors. The job computes them again when it next runs.
  void StartOver();

 protected:
  virtual Status Step(const OpContext& context) = 0;
  virtual void DropTensors() = 0;
  virtual bool completed() const = 0;
  virtual ipc::Event LastEvent() = 0;

  // Whether a call to Step is suspended partway through.
  bool in_step() const { return fiber_ && fiber_->paused(); }

  // SendLarge and ReadAside both end the slice. SendLarge does so that the scheduler notices a
  // stalled client before more is sent.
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
