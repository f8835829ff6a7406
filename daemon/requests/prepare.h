// Validates a generate request and turns it into a job. Any thread except the event loop's may call
// this.
#pragma once

#include "daemon/memory/budget.h"
#include "daemon/requests/prompt.h"
#include "daemon/scheduler/jobs/generation_job.h"

namespace hearth {

struct PreparedJob {
  JobSpec spec;
  std::vector<stored::Turn> new_turns;
  uint64_t heap_bytes = 0;  // An estimate of the job's memory, apart from its request and its KV.
};

Result<PreparedJob> PrepareJob(const ServedModel& model, const ipc::Generate& request, int file,
                               History history, const Budget& budget);

}  // namespace hearth
