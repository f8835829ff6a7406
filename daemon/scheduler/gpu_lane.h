// Lets the scheduler thread go on with other jobs while one waits for the GPU. The work that waits
// is on a fiber, which pauses, and the call that blocks runs on the "gpu" thread.
#pragma once

#include <optional>

#include "daemon/base/mailbox.h"
#include "daemon/base/workers.h"
#include "daemon/scheduler/jobs/fiber.h"
#include "engine/gpu/device.h"

namespace hearth {

class GpuLane {
 public:
  explicit GpuLane(Mailbox& mailbox) : mailbox_(mailbox) {}

  // For gpu::DeviceOptions. Whoever runs a fiber that may call it must then call Forward.
  gpu::Aside aside();

  // If the fiber that has just paused waits for the GPU, starts that wait and returns true. `then`
  // is called through the mailbox when the fiber may resume.
  bool Forward(std::function<void()> then);

  // Runs `work` on the lane's own fiber, and then `done`, which gets the seconds that `work` spent
  // on the GPU. Both may happen within this call. The lane must not be busy.
  using Done = std::function<void(double seconds)>;
  Status Start(std::function<void()> work, Done done);
  bool busy() const { return done_ != nullptr; }

  // Whether any fiber waits, and the oldest has not waited unreasonably long.
  bool is_working() const;

  // Waits for the GPU, and unwinds the lane's own fiber. No `then` or `done` is called afterwards.
  void Stop();

 private:
  void Continue(FunctionRef<void()> run_fiber);

  Mailbox& mailbox_;
  std::optional<FunctionRef<void()>> wanted_;
  int waits_ = 0;
  Clock::time_point moved_;  // When a wait last ended, or the first began.
  double last_seconds_ = 0;
  bool stopped_ = false;

  std::unique_ptr<Fiber> fiber_;
  Done done_;
  double seconds_ = 0;
  std::optional<Workers> thread_;  // Started by the first wait.
};

}  // namespace hearth
