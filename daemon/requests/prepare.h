// Checks a generate request's fields and makes a job of them. Any thread but the loop's may call.
#pragma once

#include "daemon/memory/budget.h"
#include "daemon/requests/prompt.h"
#include "daemon/scheduler/jobs/generation_job.h"

namespace hearth {

struct PreparedJob {
  JobSpec spec;
  std::vector<stored::Turn> new_turns;
  uint64_t heap_bytes = 0;  // About what the job will hold, beside its request and its KV.
};

Result<PreparedJob> PrepareJob(const ServedModel& model, const ipc::Generate& request,
                               History history, const Budget& budget);

}  // namespace hearth
