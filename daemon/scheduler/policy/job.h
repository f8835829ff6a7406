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
    kWaiting,   // It holds no KV, no tensors and no model.
    kAdmitted,  // Its memory is promised, and is being cleared.
    kReading,   // Another thread is using its memory, as to read its KV or its inputs.
    kRunning,
  };

  explicit Job(std::shared_ptr<const Call> call) : call_(std::move(call)) {}
  virtual ~Job() = default;

  const Call& call() const { return *call_; }
  Flow flow() const { return call_->flow(); }
  // Keeps `ticket` for as long as the job exists.
  void Hold(std::shared_ptr<const void> ticket) { ticket_ = std::move(ticket); }

  // Generations of one model have the same key, and advance together. Any other job gives null, and
  // advances alone.
  virtual const void* batch_key() const { return nullptr; }

  // Takes in what its client has sent since the last call.
  virtual void TakeInput() {}
  virtual bool waits_for_client() const { return call_->stalled(); }

  // The KV pages that it holds, and those that it needs to go on.
  virtual size_t HeldBytes() const { return 0; }
  virtual size_t BytesToGoOn() const { return 0; }

  // Whether it has run to its end, or has failed.
  // Whether it only prepares another job. It is admitted after its equals, so that what was
  // prepared before is used and freed first.
  virtual bool prepares() const { return false; }

  virtual bool done() const = 0;
  virtual void Fail(const Error& error) = 0;
  // Ends the call. A job that is not done ends as cancelled.
  virtual void Finish() = 0;

  // ---- The scheduler's notes.

  State state = State::kWaiting;
  int urgency = 0;  // While it holds memory: its priority, or a lower number if it waited long.
  uint64_t tensor_bytes = 0;
  bool runs_alone = false;  // Its tensors did not fit beside other jobs.
  // Set by the job, when a turn gave a result that no later pause can take back.
  bool progressed = false;
  Clock::duration lost{};  // Since it last progressed: the time of work that pauses discarded.
  int overruns = 0;  // Since it last progressed: how often it used up its turn, and was paused.
  std::optional<Clock::time_point> stalled;  // Since when it has waited for its client.
  uint64_t arrival = 0;
  uint64_t last_slice = 0;
  std::optional<Clock::time_point> admitted;   // The latest time.
  std::optional<Clock::time_point> answering;  // When it first progressed since then.

 private:
  std::shared_ptr<const void> ticket_;
  std::shared_ptr<const Call> call_;
};

// In order of arrival.
using Jobs = std::list<std::unique_ptr<Job>>;

}  // namespace hearth
