// Lends the memory that admitted jobs leave free to their draft models, and takes it back when jobs
// need it. So a draft model never makes a job wait, pause or fail. Belongs to the scheduler thread.
#pragma once

#include <vector>

#include "daemon/memory/memory_manager.h"
#include "daemon/scheduler/jobs/generation_job.h"

namespace hearth {

class DraftLender {
 public:
  explicit DraftLender(MemoryManager& memory) : memory_(memory) {}

  // Chooses the jobs whose draft models fit `free_bytes`, the earliest first, and adds those
  // models' weights and KV to `claims`. The other jobs lose their draft models.
  void Claim(std::span<GenerationJob* const> jobs, uint64_t free_bytes, Claims& claims);
  // Call after Claim, once its claims have room: loads the chosen models, and lets their KV grow.
  void Lend();
  // The bytes that the last Claim added.
  uint64_t claimed_bytes() const { return claimed_bytes_; }

  // Turns the KV of the job's draft model, if it has any, into idle KV.
  void TakeBack(GenerationJob& job);

 private:
  bool WantsDraft(GenerationJob& job);

  MemoryManager& memory_;
  std::vector<GenerationJob*> chosen_;
  uint64_t claimed_bytes_ = 0;
};

}  // namespace hearth
