// Decides which jobs hold memory, so that together they fit the budget. The others wait, and lose
// nothing but time. docs/sharing.md gives the rules. Belongs to the scheduler's thread.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "daemon/memory/residents.h"
#include "daemon/scheduler/generation_job.h"

namespace hearth {

class Admission {
 public:
  explicit Admission(Residents& residents) : residents_(residents) {}

  // Pauses jobs that no longer fit, and admits those that do.
  void Update(const Jobs& jobs, Clock::time_point now);

  // Leaves the KV of a job that ends or pauses for whoever can use it.
  void Release(Job& job);

  // The turns that are released from now on will never be stored.
  void NoteStopping() { stopping_ = true; }

  // A job of the flow has ended.
  void NoteServed(const Flow& flow, Clock::time_point now) { last_served_[flow] = now; }

 private:
  using JobList = std::vector<Job*>;

  // With a uid, whether that user's jobs are within their own limit.
  bool Fits(std::span<Job* const> jobs, std::optional<uid_t> uid) const;
  // Pauses `victims`, the least deserving first, until the holders fit.
  void Clear(JobList victims, std::optional<uid_t> uid);
  void Shed(std::optional<uid_t> uid);
  bool TryAdmit(Job& job, Clock::time_point now);
  int UrgencyOf(const Flow& flow, Clock::time_point now);

  Residents& residents_;
  bool stopping_ = false;
  JobList holders_;
  std::map<Flow, Clock::time_point> last_served_;  // Moved on by any time that it held memory.
  Clock::time_point last_update_;
};

}  // namespace hearth
