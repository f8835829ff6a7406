// Decides which jobs hold memory, so that together they fit the budget. The other jobs wait.
// docs/sharing.md gives the rules. Belongs to the scheduler thread.
#pragma once

#include <map>
#include <vector>

#include "daemon/scheduler/policy/job_host.h"

namespace hearth {

class Admission {
 public:
  explicit Admission(JobHost& host) : host_(host) {}

  // Pauses admitted jobs that no longer fit, and admits waiting jobs that do.
  void Update(const Jobs& jobs, Clock::time_point now);

  // Frees the memory of a job that ends or is paused.
  void Release(Job& job);

  // Returns the next time at which Update may decide differently even if no job has run.
  std::optional<Clock::time_point> NextUpdate(const Jobs& jobs) const;

  // Returns how many bytes of tensors `job` may have. `holders` is all admitted jobs, including
  // `job`.
  uint64_t TensorRoom(Job& job, JobSpan holders) const;

  // Call after a slice in which the job set `progressed`.
  void NoteProgress(Job& job, Clock::time_point now);
  // Call when one of the flow's jobs has ended.
  void NoteServed(const Flow& flow, Clock::time_point now) { last_served_[flow] = now; }

 private:
  using JobList = std::vector<Job*>;

  // Whether the jobs fit the budget or, with a uid, whether that user's jobs fit max_kv_per_uid.
  bool Fits(JobSpan jobs, std::optional<uid_t> uid) const;
  bool KvFits(JobSpan jobs, uint64_t room) const;
  // Pauses `victims` one at a time until the admitted jobs fit. Stalled jobs go first, and then the
  // least urgent.
  void PauseUntilFits(JobList victims, std::optional<uid_t> uid);
  void Shed(std::optional<uid_t> uid);
  bool TryAdmit(Job& job);
  int UrgencyOf(const Job& job);

  JobHost& host_;
  JobList holders_;
  // When each flow was last served. Time during which the flow holds memory is added, so that it
  // does not count as waiting.
  std::map<Flow, Clock::time_point> last_served_;
  Clock::time_point now_;  // The time of the latest Update.
};

}  // namespace hearth
