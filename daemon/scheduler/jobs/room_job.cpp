#include "daemon/scheduler/jobs/room_job.h"

#include <utility>

namespace hearth {

void RoomJob::Start() {
  // At a stop, work that never ran is dropped after the scheduler.
  const std::shared_ptr<void> room(nullptr, [this, alive = std::weak_ptr(alive_)](void*) {
    if (alive.expired()) return;
    mailbox_.Post([this, alive] {
      if (alive.expired()) return;
      is_given_back_ = true;
      state = State::kRunning;
    });
  });
  const Task task = std::exchange(task_, nullptr);
  state = State::kReading;
  tensor_bytes = 0;
  call().Attempt([&] { return task(room); });
}

void RoomJob::Finish() {
  if (has_started()) return;
  failure_ ? call().Refuse(*failure_) : call().FinishCancelled();
}

}  // namespace hearth
