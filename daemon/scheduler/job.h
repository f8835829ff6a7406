// A request that computes, as the scheduler sees it.
#pragma once

#include <list>
#include <memory>
#include <optional>

#include "daemon/call.h"
#include "daemon/model_cache.h"
#include "daemon/scheduler/fair_share.h"

namespace hearth {

class GenerationJob;
struct OpContext;

class Job {
 public:
  enum class State {
    kWaiting,    // It holds no KV and no model.
    kAdmitted,   // Its memory is promised, and is being cleared.
    kRestoring,  // Its KV is being read from disk.
    kRunning,
  };

  Job(std::shared_ptr<const Call> call, std::shared_ptr<const ServedModel> model, int priority)
      : call_(std::move(call)), model_(std::move(model)), priority_(priority) {}
  virtual ~Job() = default;

  const Call& call() const { return *call_; }
  const std::shared_ptr<const ServedModel>& served() const { return model_; }
  const Model* model() const { return model_->model.get(); }
  Flow flow() const { return {priority_, call_->uid()}; }

  // Generations advance together, in steps of their model. Any other job gives null here, and
  // advances alone, for a short while at each call.
  virtual GenerationJob* generating() { return nullptr; }
  virtual void Advance(const OpContext& /*context*/) {}
  // For those others: frees what can be computed again.
  virtual void StartOver() {}

  // Takes in what its client has sent since the last call.
  virtual void TakeInput() {}
  virtual bool waits_for_client() const { return call_->stalled(); }

  // The KV pages that it holds, and those that it needs to go on.
  virtual size_t HeldBytes() const { return 0; }
  virtual size_t BytesToGoOn() const { return 0; }

  // Whether it has run to its end, or has failed.
  virtual bool done() const = 0;
  virtual void Fail(const Error& error) = 0;
  // Ends the call. A job that is not done ends as cancelled.
  virtual void Finish() = 0;

  // ---- The scheduler's notes.

  State state = State::kWaiting;
  int urgency = 0;  // While it holds memory: its priority, or a lower number if it waited long.
  bool runs_alone = false;  // What it needs is unknown, and was too much beside others.
  uint64_t last_turn = 0;
  std::optional<Clock::time_point> admitted;   // The latest time.
  std::optional<Clock::time_point> answering;  // Its first token since then.

 private:
  std::shared_ptr<const Call> call_;
  std::shared_ptr<const ServedModel> model_;
  int priority_;
};

// In order of arrival.
using Jobs = std::list<std::unique_ptr<Job>>;

}  // namespace hearth
