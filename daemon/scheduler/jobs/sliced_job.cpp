#include "daemon/scheduler/jobs/sliced_job.h"

#include <utility>

namespace hearth {
namespace {

// A slice starts no step in its second half, so that most steps end without a pause.
constexpr std::chrono::milliseconds kSlice(40);

}  // namespace

void SlicedJob::Finish() {
  if (failure_) return call().Refuse(*failure_);
  call().Finish(LastEvent());
}

Status SlicedJob::Advance(const OpContext& context) {
  slice_.end = Clock::now() + kSlice;
  try {
    if (!fiber_) {
      HEARTH_ASSIGN(fiber_, Fiber::Create(context.memory.relief()));
    }
    in_step() ? fiber_->Resume() : fiber_->Run([this, context] { TakeSteps(context); });
  } catch (const std::bad_alloc&) {
    return hearth::Fail(ErrorCode::kResourceExhausted, "out of memory");
  }
  if (state == State::kWaiting) fiber_.reset();
  return std::exchange(stepped_, {});
}

void SlicedJob::TakeSteps(OpContext context) {
  context.slice = &slice_;
  sent_ = false;
  do {
    stepped_ = Step(context);
  } while (stepped_ && !done() && state == State::kRunning && !sent_ && !read_ &&
           Clock::now() < slice_.end - kSlice / 2);
}

void SlicedJob::StartOver() {
  const bool keeps_result = !failure_ && done();
  fiber_.reset();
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
