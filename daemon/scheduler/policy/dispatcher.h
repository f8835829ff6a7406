// The scheduling policy, without a thread, clock or model of its own. Admission decides which jobs
// hold memory, and FairShare decides which flow computes next. A slice is either one step of a
// model's batched generations, or some milliseconds of one other job.
//
//   dispatcher.Add(arrived);
//   do dispatcher.Review(ended); while (dispatcher.RunSlice());
#pragma once

#include "daemon/base/fair_share.h"
#include "daemon/base/ledger.h"
#include "daemon/scheduler/policy/admission.h"

namespace hearth {

class Dispatcher {
 public:
  Dispatcher(JobHost& host, Ledger& ledger) : host_(host), ledger_(ledger) {}

  // Takes ownership of the jobs, and leaves `jobs` empty.
  void Add(Jobs& jobs);
  const Jobs& jobs() const { return jobs_; }

  // Moves the jobs that are done or cancelled to `ended`, and then admits and pauses the others.
  void Review(Jobs& ended);

  // Returns when Review must be called again, even if nothing happens.
  std::optional<Clock::time_point> NextReview() const { return admission_.NextUpdate(jobs_); }

  // Runs one slice. Returns false if no job is ready to compute.
  bool RunSlice();

  // Abandons every job.
  void Clear();

 private:
  std::vector<Job*> Holders() const;
  void Move(Job& job);
  void Advance(Job& job);
  void Settle(JobSpan jobs, std::span<const int> rows, Clock::time_point start);

  JobHost& host_;
  Ledger& ledger_;
  Admission admission_{host_};
  FairShare fair_share_;
  Jobs jobs_;
  bool may_grow_ = true;  // False while eviction is waiting for KV to be saved.
  uint64_t arrivals_ = 0;
  uint64_t slice_ = 0;
};

}  // namespace hearth
