// The real JobHost: runs the dispatcher's jobs on models, in the memory that MemoryManager
// provides. Belongs to the scheduler thread.
#pragma once

#include "daemon/memory/memory_manager.h"
#include "daemon/scheduler/draft_lender.h"
#include "daemon/scheduler/gpu_lane.h"
#include "daemon/scheduler/policy/job_host.h"
#include "engine/generic/ops/op_call.h"

namespace hearth {

class ModelHost final : public JobHost {
 public:
  ModelHost(MemoryManager& memory, GpuLane& lane, OpContext context)
      : memory_(memory), lane_(lane), context_(std::move(context)) {}

  // Turns that are released after this call will never be stored, so their KV must not be saved.
  void NoteStopping() { stopping_ = true; }

  Clock::time_point Now() const override { return Clock::now(); }
  Limits limits() const override;
  uint64_t ModelBytes(JobSpan jobs) const override;
  uint64_t KvBytes(JobSpan jobs) const override;
  void Borrow(Job& job) override;
  void GiveBack(Job& job) override;
  void Release(Job& job) override;
  bool MakeRoom(JobSpan holders) override;
  void Start(Job& job) override;
  bool MustMove(Job& job) override;
  bool MayRun(Job& job) override;
  Status Advance(Job& job, uint64_t room_bytes) override;
  void Step(JobSpan batch, std::span<const Flow> flows, bool bounded, Stepped done) override;

 private:
  std::set<const Model*> ModelsOf(JobSpan jobs) const;
  void KeepKv(Job& job);
  void StartTrial(ModelJob& job);
  void RestoreKv(GenerationJob& job);
  void ClaimDrafts(JobSpan holders, Claims& claims);

  MemoryManager& memory_;
  GpuLane& lane_;
  const OpContext context_;
  DraftLender drafts_{memory_};
  bool stopping_ = false;
};

}  // namespace hearth
