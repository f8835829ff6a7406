// The scheduler's policy, with no thread, clock or model of its own. Admission says who holds
// memory, and FairShare who computes. A turn is a step of one model's generations, or a slice of
// one other job.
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

  // Takes all of `jobs`.
  void Add(Jobs& jobs);
  const Jobs& jobs() const { return jobs_; }

  // Moves the jobs that are done or cancelled to `ended`, and then admits and pauses the others.
  void Review(Jobs& ended);

  // When to review again, even if nothing happens.
  std::optional<Clock::time_point> NextReview() const { return admission_.NextUpdate(jobs_); }

  // False if no job can compute.
  bool RunSlice();

  // Abandons every job.
  void Clear();

 private:
  std::vector<Job*> Holders() const;
  void Advance(Job& job);
  void Settle(JobSpan jobs, std::span<const int> rows, Clock::time_point start);

  JobHost& host_;
  Ledger& ledger_;
  Admission admission_{host_};
  FairShare fair_share_;
  Jobs jobs_;
  bool may_grow_ = true;  // False while clearing memory waits for the disk.
  uint64_t arrivals_ = 0;
  uint64_t slice_ = 0;
};

}  // namespace hearth
