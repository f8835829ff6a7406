#include "daemon/scheduler/jobs/sliced_job.h"

#include <utility>

namespace hearth {

void SlicedJob::Finish() {
  if (failure_) return call().Refuse(*failure_);
  call().Finish(LastEvent());
}

Status SlicedJob::Advance(const OpContext& context) {
  Status stepped = slicer_.RunSlice(context);
  if (state == State::kWaiting) slicer_.Reset();
  return stepped;
}

Result<bool> SlicedJob::TakeStep(const OpContext& context) {
  sent_ = false;
  HEARTH_TRY(Step(context));
  return !done() && state == State::kRunning && !sent_ && !read_;
}

void SlicedJob::StartOver() {
  const bool keeps_result = !failure_ && done();
  slicer_.Reset();
  if (!keeps_result) DropTensors();
}

void SlicedJob::SendLarge(ipc::Event event) {
  call().Send(std::move(event));
  sent_ = true;
}

ipc::Event SlicedJob::FinishEvent() const {
  ipc::Event event;
  event.mutable_finish()->set_reason(completed() ? ipc::Finish::STOP : call().WhyCancelled());
  return event;
}

}  // namespace hearth
