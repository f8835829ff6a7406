#include "daemon/scheduler/policy/dispatcher.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace hearth {

using State = Job::State;

void Dispatcher::Add(Jobs& jobs) {
  for (const auto& job : jobs) job->arrival = ++arrivals_;
  jobs_.splice(jobs_.end(), jobs);
}

std::vector<Job*> Dispatcher::Holders() const {
  std::vector<Job*> holders;
  for (const auto& job : jobs_) {
    if (job->state != State::kWaiting) holders.push_back(job.get());
  }
  return holders;
}

void Dispatcher::Review(Jobs& ended) {
  const Clock::time_point now = host_.Now();
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    const auto at = next++;
    Job& job = **at;
    job.TakeInput();
    if (!job.waits_for_client()) ledger_.NoteProgress(job.call().uid());
    // A reader stops at its next page if the call is cancelled.
    if (job.state == State::kReading) continue;
    if (!job.done() && !job.call().cancelled()) {
      if (job.state != State::kWaiting && host_.MustMove(job)) Move(job);
      continue;
    }
    if (job.admitted_at) admission_.NoteServed(job.flow(), now);
    admission_.Release(job);
    ended.splice(ended.end(), jobs_, at);
  }
  admission_.Update(jobs_, now);
  const std::vector<Job*> holders = Holders();
  may_grow_ = host_.MakeRoom(holders);
  for (Job* job : holders) {
    if (may_grow_ && job->state == State::kAdmitted) host_.Start(*job);
  }
}

void Dispatcher::Move(Job& job) {
  // One that has not computed yet is admitted as if for the first time.
  if (job.last_slice == 0) job.admitted_at.reset();
  admission_.Release(job);
}

bool Dispatcher::RunSlice() {
  std::vector<Job*> ready;
  std::set<Flow> ready_flows;
  for (const auto& job : jobs_) {
    if (job->state != State::kRunning || job->done() || job->waits_for_client()) continue;
    if ((!may_grow_ && job->BytesToGoOn() > 0) || !host_.MayRun(*job)) continue;
    ready.push_back(job.get());
    ready_flows.insert(job->flow());
  }
  const std::vector<Flow> flows = fair_share_.Choose(ready_flows);
  if (flows.empty()) return false;
  Job& lead = **std::ranges::min_element(ready, {}, [&](const Job* job) {
    return std::pair(job->flow() != flows[0], job->last_slice);
  });
  const Clock::time_point start = host_.Now();
  if (lead.batch_key() == nullptr) {
    Advance(lead);
    Settle({{&lead}}, {{1}}, start);
    return true;
  }
  const int priority = flows[0].priority;
  const auto rivals = std::ranges::count_if(
      ready, [&](const Job* job) { return job->flow().priority <= priority; });
  std::erase_if(ready, [&](const Job* job) {
    return job->batch_key() != lead.batch_key() || std::ranges::count(flows, job->flow()) == 0;
  });
  const bool bounded = rivals > 1 || priority == ipc::PRIORITY_BACKGROUND;
  host_.Step(ready, flows, bounded,
             [=, this](std::span<const int> rows) { Settle(ready, rows, start); });
  return true;
}

// What a graph needs is known only by running it. Even a lone one gets a second try, since the
// blocks that it reused may have been larger than it needed.
void Dispatcher::Advance(Job& job) {
  const Status went_on = host_.Advance(job, admission_.TensorRoom(job, Holders()));
  if (went_on) return;
  if (went_on.error().code != ErrorCode::kResourceExhausted || job.runs_alone)
    return job.Fail(went_on.error());
  admission_.Release(job);
  job.runs_alone = true;
}

// Divides the slice's time among its jobs.
void Dispatcher::Settle(JobSpan jobs, std::span<const int> rows, Clock::time_point start) {
  const Clock::time_point now = host_.Now();
  const double seconds = std::min(Seconds(now - start), FairShare::kLongestSliceSeconds);
  const int total = std::max(1, std::reduce(rows.begin(), rows.end()));
  ++slice_;
  for (size_t index = 0; index < jobs.size(); ++index) {
    Job& job = *jobs[index];
    job.last_slice = slice_;
    job.stalled_since.reset();
    fair_share_.Charge(job.flow(), seconds * rows[index] / total);
    if (std::exchange(job.progressed, false)) admission_.NoteProgress(job, now);
  }
}

void Dispatcher::Clear() {
  for (const auto& job : jobs_) admission_.Release(*job);
  jobs_.clear();
}

}  // namespace hearth
