// One step of a model's batched generations: who gets rows first, and what follows from it.
#pragma once

#include <vector>

#include "daemon/memory/gpu_placer.h"
#include "daemon/scheduler/jobs/generation_job.h"
#include "daemon/scheduler/policy/job_host.h"

namespace hearth {

class BatchStep {
 public:
  // As for JobHost::Step.
  BatchStep(Runner& runner, JobSpan batch, std::span<const Flow> flows, bool bounded);

  void Run() { runner_.batcher.Step(generations_, prompt_rows_); }

  // Streams the output, and returns the rows that each job got. Run computed for `seconds`.
  std::vector<int> Finish(double seconds);

 private:
  Runner& runner_;
  const int prompt_rows_;
  std::vector<GenerationJob*> jobs_;
  std::vector<int> sizes_before_;
  std::vector<Generation*> generations_;  // In the order in which they get rows.
  bool prefills_ = false;
};

}  // namespace hearth
