// The interface through which the scheduling policy reaches the clock, memory and computation.
// ModelHost is the real implementation. Tests supply a fake clock and scripted jobs.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "daemon/scheduler/policy/job.h"

namespace hearth {

using JobSpan = std::span<Job* const>;

class JobHost {
 public:
  struct Limits {
    uint64_t shared_bytes;      // For models, KV and tensors, after the daemon's current overhead.
    uint64_t lone_bytes;        // The same for a job that runs alone. It never changes.
    uint64_t kv_bytes_per_uid;  // 0 for no limit.
  };

  virtual ~JobHost() = default;

  virtual Clock::time_point Now() const = 0;
  virtual Limits limits() const = 0;
  // Returns the memory of these jobs' models and of the pinned models. Each model counts once.
  virtual uint64_t ModelBytes(JobSpan jobs) const = 0;
  // Returns the KV that the jobs hold, plus what they need to continue. A shared page counts once.
  virtual uint64_t KvBytes(JobSpan jobs) const = 0;

  // Gives a waiting job the cached KV that matches its prompt. GiveBack undoes that.
  virtual void Borrow(Job& job) = 0;
  virtual void GiveBack(Job& job) = 0;
  // Frees the memory of a job that ends or is paused. Its KV becomes idle KV.
  virtual void Release(Job& job) = 0;

  // Evicts idle KV and models until the jobs fit. Returns false while that waits for the disk.
  virtual bool MakeRoom(JobSpan holders) = 0;
  // Starts an admitted job once MakeRoom has succeeded. The job becomes kRunning or kReading, or
  // fails, or stays as it is while its model's device is being chosen.
  virtual void Start(Job& job) = 0;

  // Whether the job's model has changed its device, so that the job must give up its memory and
  // start again.
  virtual bool MustMove(Job& /*job*/) { return false; }
  // False while the job's device is busy with a step of other jobs.
  virtual bool MayRun(Job& /*job*/) { return true; }

  // Runs a slice of a job that has no batch key, and updates its `tensor_bytes`. The job's tensors
  // may take `room_bytes` in all.
  virtual Status Advance(Job& job, uint64_t room_bytes) = 0;
  // Runs one step of jobs that share a batch key. Flows that come earlier in `flows` get rows
  // first. A `bounded` step limits its prefill, because other jobs may be waiting. `done` gets the
  // number of rows that each job got. It may be called after Step has returned; the jobs are
  // kReading until then.
  using Stepped = std::function<void(std::span<const int> rows)>;
  virtual void Step(JobSpan batch, std::span<const Flow> flows, bool bounded, Stepped done) = 0;
};

}  // namespace hearth
