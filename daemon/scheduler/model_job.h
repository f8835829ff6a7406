// A job on a real model.
#pragma once

#include <memory>

#include "daemon/model_cache.h"
#include "daemon/scheduler/job.h"

namespace hearth {

class GenerationJob;

// Either a GenerationJob or a SlicedJob.
class ModelJob : public Job {
 public:
  ModelJob(std::shared_ptr<const Call> call, std::shared_ptr<const ServedModel> model)
      : Job(std::move(call)), model_(std::move(model)) {}

  // The Scheduler takes no other kind of job.
  static ModelJob& Of(Job& job) { return static_cast<ModelJob&>(job); }

  const std::shared_ptr<const ServedModel>& served() const { return model_; }
  const Model* model() const { return model_->model.get(); }
  virtual GenerationJob* generating() { return nullptr; }

 private:
  std::shared_ptr<const ServedModel> model_;
};

}  // namespace hearth
