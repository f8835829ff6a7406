// A request that computes, as the scheduler sees it.
#pragma once

#include <list>
#include <memory>
#include <optional>

#include "daemon/base/call.h"

namespace hearth {

class Job {
 public:
  enum class State {
    kWaiting,   // Queued or paused. It holds no KV, no tensors and no model.
    kAdmitted,  // Its memory is promised, and eviction is making room for it.
    kReading,   // Another thread or the GPU is using its memory, as in reading saved KV.
    kRunning,
  };

  explicit Job(std::shared_ptr<const Call> call) : call_(std::move(call)) {}
  virtual ~Job() = default;

  const Call& call() const { return *call_; }
  Flow flow() const { return call_->flow(); }
  // Keeps `ticket` for as long as the job exists.
  void Hold(std::shared_ptr<const void> ticket) { ticket_ = std::move(ticket); }

  // Generations of one model have the same key, and are batched into the same steps. Any other job,
  // and a generation while it runs an encoder, returns null and gets slices of its own.
  virtual const void* batch_key() const { return nullptr; }

  // Consumes the input that the client has sent since the last call, such as audio.
  virtual void TakeInput() {}
  virtual bool waits_for_client() const { return call_->stalled(); }

  // The bytes of KV pages that the job holds, and the additional bytes that it needs to continue.
  virtual size_t HeldBytes() const { return 0; }
  virtual size_t BytesToGoOn() const { return 0; }

  // Whether the job could use more memory than it was last offered, though it can go on without.
  virtual bool wants_spare_memory() const { return false; }

  // Whether the job only prepares another job. It is admitted after other jobs of the same urgency,
  // so that jobs that are already prepared run and free their memory first.
  virtual bool prepares() const { return false; }

  // Whether the job has run to its end, or has failed.
  virtual bool done() const = 0;
  virtual void Fail(const Error& error) = 0;
  // Ends the call. A job that is not done ends as cancelled.
  virtual void Finish() = 0;

  // ---- The scheduler's bookkeeping.

  State state = State::kWaiting;
  // Set on admission: the priority, or a lower (more urgent) number after a long wait.
  int urgency = 0;
  uint64_t tensor_bytes = 0;
  bool runs_alone = false;  // Its tensors did not fit beside other jobs, so it must run alone.
  // Set by the job when a slice produced a result that a later pause cannot discard.
  bool progressed = false;
  // The running time that pauses have discarded since the job last progressed.
  Clock::duration lost{};
  int overruns = 0;  // How often it was paused after a whole quantum, since it last progressed.
  std::optional<Clock::time_point> stalled_since;  // When it began to wait for its client.
  uint64_t arrival = 0;
  uint64_t last_slice = 0;
  std::optional<Clock::time_point> admitted_at;  // When it was last admitted.
  std::optional<Clock::time_point>
      answering_since;  // When it first progressed after being admitted.

 private:
  std::shared_ptr<const void> ticket_;
  std::shared_ptr<const Call> call_;
};

// In order of arrival.
using Jobs = std::list<std::unique_ptr<Job>>;

}  // namespace hearth
