// A job that computes nothing. Admitting it loads its model, which is how models are preloaded.
#pragma once

#include "daemon/scheduler/jobs/sliced_job.h"

namespace hearth {

class LoadJob final : public SlicedJob {
 public:
  using SlicedJob::SlicedJob;

 private:
  Status Step(const OpContext& /*context*/) override {
    loaded_ = true;
    return {};
  }

  void DropTensors() override {}
  bool completed() const override { return loaded_; }
  ipc::Event LastEvent() override { return FinishEvent(); }

  bool loaded_ = false;
};

}  // namespace hearth
