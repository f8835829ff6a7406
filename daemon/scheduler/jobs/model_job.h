// The base of the daemon's real jobs. The scheduling policy sees only Job, so tests can script it.
#pragma once

#include <memory>

#include "daemon/registry/model_cache.h"
#include "daemon/scheduler/policy/job.h"

namespace hearth {

class GenerationJob;
struct GpuModel;
struct OpContext;
class RoomJob;

// Every ModelJob is a GenerationJob, a SlicedJob or a RoomJob. A RoomJob has no model.
class ModelJob : public Job {
 public:
  ModelJob(std::shared_ptr<const Call> call, std::shared_ptr<const ServedModel> model)
      : Job(std::move(call)), model_(std::move(model)) {}

  // The cast is safe because the Scheduler accepts only ModelJobs.
  static ModelJob& Of(Job& job) { return static_cast<ModelJob&>(job); }

  const std::shared_ptr<const ServedModel>& served() const { return model_; }
  const Model* model() const { return model_->model.get(); }
  virtual GenerationJob* generating() { return nullptr; }
  virtual RoomJob* room() { return nullptr; }

  // For a job without a batch key: runs one slice. After a failure, the caller must call StartOver
  // or Fail.
  virtual Status Advance(const OpContext& /*context*/) { return {}; }
  // Returns a read that must run on another thread before the next slice, or null if there is none.
  virtual std::function<void()> TakeRead() { return nullptr; }
  // Frees the tensors. The job computes them again when it next runs.
  virtual void StartOver() {}

  // Where its KV and tensors are computed, while it holds memory. Null for the CPU.
  std::shared_ptr<GpuModel> gpu;

 private:
  std::shared_ptr<const ServedModel> model_;
};

}  // namespace hearth
