// All that the scheduler's policy needs of the world: a clock, memory, and something that computes.
// ModelHost is the real one. A test gives a fake clock and scripted jobs.
#pragma once

#include <span>
#include <vector>

#include "daemon/scheduler/policy/job.h"

namespace hearth {

using JobSpan = std::span<Job* const>;

class JobHost {
 public:
  struct Limits {
    uint64_t shared_bytes;      // For models, KV and tensors, beside what the daemon holds now.
    uint64_t lone_bytes;        // The same for a job that runs alone. It never changes.
    uint64_t kv_bytes_per_uid;  // 0 for no limit.
  };

  virtual ~JobHost() = default;

  virtual Clock::time_point Now() const = 0;
  virtual Limits limits() const = 0;
  // What these jobs' models take, with the pinned ones. Each counts once.
  virtual uint64_t ModelBytes(JobSpan jobs) const = 0;
  // The KV that they hold and need to go on. A page that several share counts once.
  virtual uint64_t KvBytes(JobSpan jobs) const = 0;

  // Gives a waiting job the cached KV that it can use. GiveBack undoes that.
  virtual void Borrow(Job& job) = 0;
  virtual void GiveBack(Job& job) = 0;
  // Takes the memory of a job that ends or pauses, and leaves its KV for whoever can use it.
  virtual void Release(Job& job) = 0;

  // Evicts what is idle until the jobs fit. False while that waits for the disk.
  virtual bool MakeRoom(JobSpan holders) = 0;
  // For an admitted job that there is room for. It ends up running or reading, or fails.
  virtual void Start(Job& job) = 0;

  // A slice of a job without a batch key, whose tensors may take `room_bytes` in all. It keeps the
  // job's `tensor_bytes` true.
  virtual Status Advance(Job& job, uint64_t room_bytes) = 0;
  // A step of jobs with one batch key. Earlier `flows` get its rows first. It is `bounded` if
  // others may have to wait for it. Gives the rows that each job had.
  virtual std::vector<int> Step(JobSpan batch, std::span<const Flow> flows, bool bounded) = 0;
};

}  // namespace hearth
