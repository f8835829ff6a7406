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

  // Null for a graph.
  virtual GenerationJob* generating() { return nullptr; }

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
