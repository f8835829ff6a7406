// Runs a job's steps in slices of some tens of milliseconds. The steps run on a fiber, so that a
// slice may end in the middle of a graph's node.
#pragma once

#include <functional>
#include <utility>

#include "daemon/base/call.h"
#include "daemon/scheduler/jobs/fiber.h"
#include "engine/generic/ops/op_call.h"

namespace hearth {

class Slicer {
 public:
  // `step` returns whether another may follow in the same slice.
  explicit Slicer(std::function<Result<bool>(const OpContext&)> step) : step_(std::move(step)) {}
  Slicer(const Slicer&) = delete;
  Slicer& operator=(const Slicer&) = delete;

  Status RunSlice(const OpContext& context) {
    slice_.end = Clock::now() + kSlice;
    try {
      if (!fiber_) {
        HEARTH_ASSIGN(fiber_, Fiber::Create(context.memory.relief()));
      }
      in_step() ? fiber_->Resume() : fiber_->Run([this, context] { TakeSteps(context); });
    } catch (const std::bad_alloc&) {
      return Fail(ErrorCode::kResourceExhausted, "out of memory");
    }
    return std::exchange(stepped_, {});
  }

  // Whether a step is suspended partway through.
  bool in_step() const { return fiber_ && fiber_->paused(); }
  // Unwinds such a step, and frees the fiber's stack.
  void Reset() { fiber_.reset(); }

 private:
  // A slice starts no step in its second half, so that most steps end without a pause.
  static constexpr std::chrono::milliseconds kSlice{40};

  void TakeSteps(OpContext context) {
    context.slice = &slice_;
    Result<bool> goes_on = step_(context);
    while (goes_on.value_or(false) && Clock::now() < slice_.end - kSlice / 2)
      goes_on = step_(context);
    if (!goes_on) stepped_ = Failure(goes_on.error());
  }

  const std::function<Result<bool>(const OpContext&)> step_;
  TimeSlice slice_{.yield = [this] { fiber_->Pause(); }};
  Status stepped_;
  std::unique_ptr<Fiber> fiber_;
};

}  // namespace hearth
