// Decides which jobs hold memory, so that together they fit the budget. The others wait, and lose
// nothing but time. docs/sharing.md gives the rules. Belongs to the scheduler's thread.
#pragma once

#include <map>
#include <vector>

#include "daemon/scheduler/policy/job_host.h"

namespace hearth {

class Admission {
 public:
  explicit Admission(JobHost& host) : host_(host) {}

  // Pauses jobs that no longer fit, and admits those that do.
  void Update(const Jobs& jobs, Clock::time_point now);

  // Takes the memory of a job that ends or pauses.
  void Release(Job& job);

  // When Update may decide otherwise, though no job has computed.
  std::optional<Clock::time_point> NextUpdate(const Jobs& jobs) const;

  // What one of `holders` may have of tensors.
  uint64_t TensorRoom(Job& job, JobSpan holders) const;

  // After a turn in which the job progressed.
  void NoteProgress(Job& job, Clock::time_point now);
  // A job of the flow has ended.
  void NoteServed(const Flow& flow, Clock::time_point now) { last_served_[flow] = now; }

 private:
  using JobList = std::vector<Job*>;

  // With a uid, whether that user's jobs are within their own limit.
  bool Fits(JobSpan jobs, std::optional<uid_t> uid) const;
  bool KvFits(JobSpan jobs, uint64_t room) const;
  // Pauses `victims`, the least deserving first, until the holders fit.
  void Clear(JobList victims, std::optional<uid_t> uid);
  void Shed(std::optional<uid_t> uid);
  bool TryAdmit(Job& job);
  int UrgencyOf(const Job& job);

  JobHost& host_;
  JobList holders_;
  std::map<Flow, Clock::time_point> last_served_;  // Moved on by any time that it held memory.
  Clock::time_point now_;                          // Of the latest update.
};

}  // namespace hearth
