// The base of jobs that are not batched, such as graphs, embeddings and transcriptions. They run in
// slices of time. Their tensors may not fit beside other jobs', so they can be told to start over.
#pragma once

#include <functional>
#include <optional>

#include "daemon/scheduler/jobs/model_job.h"
#include "daemon/scheduler/jobs/slicer.h"

namespace hearth {

class SlicedJob : public ModelJob {
 public:
  using ModelJob::ModelJob;

  bool done() const final { return failure_ || (!in_step() && completed()); }
  void Fail(const Error& error) final { failure_ = error; }
  void Finish() final;

  Status Advance(const OpContext& context) final;
  std::function<void()> TakeRead() final { return std::exchange(read_, nullptr); }
  void StartOver() final;

 protected:
  virtual Status Step(const OpContext& context) = 0;
  virtual void DropTensors() = 0;
  virtual bool completed() const = 0;
  virtual ipc::Event LastEvent() = 0;

  // Whether a call to Step is suspended partway through.
  bool in_step() const { return slicer_.in_step(); }

  // SendLarge and ReadAside both end the slice. SendLarge does so that the scheduler notices a
  // stalled client before more is sent.
  void SendLarge(ipc::Event event);
  void ReadAside(std::function<void()> read) { read_ = std::move(read); }

  ipc::Event FinishEvent() const;

 private:
  Result<bool> TakeStep(const OpContext& context);

  std::optional<Error> failure_;
  Slicer slicer_{[this](const OpContext& context) { return TakeStep(context); }};
  std::function<void()> read_;
  bool sent_ = false;
};

}  // namespace hearth
