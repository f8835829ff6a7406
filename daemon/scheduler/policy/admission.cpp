#include "daemon/scheduler/policy/admission.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "engine/base/log.h"

namespace hearth {
namespace {

using State = Job::State;

// For each such period without being served, a flow's next job becomes one priority more urgent.
constexpr std::chrono::seconds kAgingTime(15);

// A job produces results for at least this long before an equally urgent job may pause it.
constexpr std::chrono::seconds kShortestQuantum(2);

// The quantum of a job that has no result yet. It doubles each time that it is not enough, so that
// every job can finish and no job keeps the others out for ever.
constexpr std::chrono::seconds kFirstSilentQuantum(30);

// Each large piece of output stalls even a fast client for a moment, and pausing the job then would
// discard the graph's results.
constexpr std::chrono::milliseconds kStallGrace(500);

// A paused job may have to prefill again, so it first gets to decode for as long as its prefill
// took.
bool HasUsedItsQuantum(const Job& job, Clock::time_point now) {
  if (!job.admitted_at) return false;
  if (!job.answering_since)
    return now - *job.admitted_at >= kFirstSilentQuantum * (1LL << job.overruns);
  return now - *job.answering_since >=
         std::max<Clock::duration>(kShortestQuantum, *job.answering_since - *job.admitted_at);
}

bool IsInGrace(const Job& job, Clock::time_point now) {
  return job.tensor_bytes > 0 && job.stalled_since && now < *job.stalled_since + kStallGrace;
}

bool MayDisplace(const Job& job, const Job& holder, Clock::time_point now) {
  if (holder.state == State::kReading) return false;
  if (holder.waits_for_client() && !IsInGrace(holder, now)) return true;
  if (holder.flow() == job.flow()) return false;
  return holder.urgency > job.urgency ||
         (holder.urgency == job.urgency && HasUsedItsQuantum(holder, now));
}

// One pause raises a job by at most one priority, or it would at once pause the job that paused it.
// A job that has used its whole quantum is not raised at all.
void NoteLostWork(Job& job, Clock::time_point now) {
  if (HasUsedItsQuantum(job, now)) {
    ++job.overruns;
    job.lost = {};
  } else {
    job.lost += std::min<Clock::duration>(now - job.admitted_at.value_or(now), kAgingTime);
  }
}

std::vector<Job*> OfUser(JobSpan jobs, std::optional<uid_t> uid) {
  std::vector<Job*> own;
  std::ranges::copy_if(jobs, std::back_inserter(own),
                       [&](const Job* job) { return !uid || job->call().uid() == *uid; });
  return own;
}

}  // namespace

bool Admission::KvFits(JobSpan jobs, uint64_t room) const {
  uint64_t bytes = 0;
  for (const Job* job : jobs) bytes += job->BytesToGoOn() + job->HeldBytes();
  // Finding the shared pages takes longer.
  return bytes <= room || host_.KvBytes(jobs) <= room;
}

bool Admission::Fits(JobSpan jobs, std::optional<uid_t> uid) const {
  const JobList own = OfUser(jobs, uid);
  // What cannot fit alone was refused.
  if (own.size() <= 1) return true;
  const JobHost::Limits limits = host_.limits();
  if (uid) return limits.kv_bytes_per_uid == 0 || KvFits(own, limits.kv_bytes_per_uid);
  if (std::ranges::any_of(own, &Job::runs_alone)) return false;
  uint64_t bytes = host_.ModelBytes(own);
  for (const Job* job : own) bytes += job->tensor_bytes;
  return bytes <= limits.shared_bytes && KvFits(own, limits.shared_bytes - bytes);
}

uint64_t Admission::TensorRoom(Job& job, JobSpan holders) const {
  const JobHost::Limits limits = host_.limits();
  const uint64_t limit = holders.size() == 1 ? limits.lone_bytes : limits.shared_bytes;
  uint64_t bytes = host_.ModelBytes(holders) + host_.KvBytes(holders);
  for (const Job* other : holders) bytes += other == &job ? 0 : other->tensor_bytes;
  return limit - std::min(limit, bytes);
}

void Admission::Release(Job& job) {
  host_.Release(job);
  job.tensor_bytes = 0;
  job.state = State::kWaiting;
}

void Admission::NoteProgress(Job& job, Clock::time_point now) {
  if (!job.answering_since) job.answering_since = now;
  job.lost = {};
  job.overruns = 0;
  job.runs_alone = false;
  NoteServed(job.flow(), now);
}

void Admission::PauseUntilFits(JobList victims, std::optional<uid_t> uid) {
  while (!victims.empty() && !Fits(holders_, uid)) {
    std::map<uid_t, uint64_t> held;
    for (const Job* job : holders_) held[job->call().uid()] += job->HeldBytes() + job->tensor_bytes;
    const auto least_deserving = std::ranges::max_element(victims, {}, [&](const Job* job) {
      // Among jobs that have lost much work, the one admitted first keeps its memory. Judged by
      // size alone, two such jobs would keep pausing each other, and neither would finish.
      const Clock::time_point since =
          job->lost >= kAgingTime ? job->admitted_at.value_or(now_) : Clock::time_point::max();
      return std::tuple(job->waits_for_client(), job->urgency, since, held[job->call().uid()],
                        job->arrival);
    });
    Job& victim = **least_deserving;
    Log(LogLevel::kDebug, "a request of uid {} gives up its memory", victim.call().uid());
    if (!victim.answering_since && !victim.waits_for_client()) NoteLostWork(victim, now_);
    Release(victim);
    std::erase(holders_, &victim);
    victims.erase(least_deserving);
  }
}

void Admission::Shed(std::optional<uid_t> uid) {
  JobList victims = OfUser(holders_, uid);
  std::erase_if(victims, [](const Job* job) { return job->state == State::kReading; });
  PauseUntilFits(std::move(victims), uid);
}

bool Admission::TryAdmit(Job& job) {
  host_.Borrow(job);
  JobList victims, kept = {&job};
  for (Job* holder : holders_) (MayDisplace(job, *holder, now_) ? victims : kept).push_back(holder);
  const uid_t uid = job.call().uid();
  if (!Fits(kept, uid) || !Fits(kept, std::nullopt)) {
    host_.GiveBack(job);
    return false;
  }
  holders_.push_back(&job);
  PauseUntilFits(OfUser(victims, uid), uid);
  std::erase_if(victims, [](const Job* victim) { return victim->state == State::kWaiting; });
  PauseUntilFits(std::move(victims), std::nullopt);
  job.state = State::kAdmitted;
  job.admitted_at = now_;
  job.answering_since.reset();
  return true;
}

std::optional<Clock::time_point> Admission::NextUpdate(const Jobs& jobs) const {
  std::optional<Clock::time_point> next;
  for (const auto& job : jobs) {
    if (!job->stalled_since || !IsInGrace(*job, now_)) continue;
    next = std::min(*job->stalled_since + kStallGrace, next.value_or(Clock::time_point::max()));
  }
  return next;
}

// Work that was discarded counts as waiting, or a job that is often paused would never end.
int Admission::UrgencyOf(const Job& job) {
  const Flow flow = job.flow();
  const Clock::time_point served = last_served_.try_emplace(flow, now_).first->second;
  Clock::duration waited = job.lost;
  if (std::ranges::count(holders_, flow, &Job::flow) == 0) waited += now_ - served;
  return static_cast<int>(std::max<int64_t>(0, flow.priority - waited / kAgingTime));
}

void Admission::Update(const Jobs& jobs, Clock::time_point now) {
  const Clock::duration passed = now - std::exchange(now_, now);
  holders_.clear();
  JobList waiting;
  std::set<Flow> flows, holding;
  for (const auto& job : jobs) {
    const bool holds = job->state != State::kWaiting;
    job->stalled_since =
        job->waits_for_client() ? std::optional(job->stalled_since.value_or(now)) : std::nullopt;
    if (holds || !job->waits_for_client()) flows.insert(job->flow());
    if (!holds) {
      if (!job->waits_for_client()) waiting.push_back(job.get());
      continue;
    }
    holders_.push_back(job.get());
    if (holding.insert(job->flow()).second) {
      Clock::time_point& served = last_served_.try_emplace(job->flow(), now).first->second;
      served = std::min(now, served + passed);
    }
    if (HasUsedItsQuantum(*job, now)) job->urgency = job->flow().priority;
  }
  std::erase_if(last_served_, [&](const auto& entry) { return !flows.contains(entry.first); });
  for (const Flow& flow : flows) Shed(flow.uid);
  Shed(std::nullopt);

  for (Job* job : waiting) job->urgency = UrgencyOf(*job);
  std::ranges::stable_sort(waiting, {}, [&](const Job* job) {
    return std::tuple(job->urgency, job->prepares(), last_served_[job->flow()]);
  });
  std::set<Flow> blocked;
  for (Job* job : waiting) {
    if (blocked.contains(job->flow())) continue;
    job->urgency = UrgencyOf(*job);
    if (!TryAdmit(*job)) blocked.insert(job->flow());
  }
}

}  // namespace hearth
