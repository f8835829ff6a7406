#include "daemon/scheduler/admission.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "engine/base/log.h"

namespace hearth {
namespace {

using State = Job::State;

// For each such time without an answer, a flow's next job counts as one priority more urgent.
constexpr std::chrono::seconds kAgingTime(15);

// A job answers for at least this long before it makes way for an equal.
constexpr std::chrono::seconds kShortestTurn(2);

// It may have to compute its KV again, so it first answers for as long as that took.
bool HasHadItsTurn(const Job& job, Clock::time_point now) {
  return job.answering && job.admitted &&
         now - *job.answering >=
             std::max<Clock::duration>(kShortestTurn, *job.answering - *job.admitted);
}

bool MayDisplace(const Job& job, const Job& holder, Clock::time_point now) {
  if (holder.state == State::kRestoring) return false;
  if (holder.waits_for_client()) return true;
  if (holder.flow() == job.flow()) return false;
  return holder.urgency > job.urgency ||
         (holder.urgency == job.urgency && HasHadItsTurn(holder, now));
}

bool KvFits(std::span<Job* const> jobs, uint64_t room) {
  uint64_t bytes = 0;
  for (const Job* job : jobs) bytes += job->BytesToGoOn() + job->HeldBytes();
  if (bytes <= room) return true;
  // Pages that several jobs share count once.
  std::vector<std::pair<const std::byte*, size_t>> pages;
  bytes = 0;
  for (Job* job : jobs) {
    const GenerationJob* generating = job->generating();
    bytes += job->BytesToGoOn() + (generating == nullptr ? job->HeldBytes() : 0);
    if (generating == nullptr) continue;
    const KvSequence& held = generating->pages();
    for (size_t page = 0; page < held.bytes() / held.page_bytes(); ++page) {
      pages.emplace_back(held.page(static_cast<int>(page)), held.page_bytes());
    }
  }
  std::ranges::sort(pages);
  pages.erase(std::unique(pages.begin(), pages.end()), pages.end());
  for (const auto& [page, size] : pages) bytes += size;
  return bytes <= room;
}

std::vector<Job*> OfUser(std::span<Job* const> jobs, std::optional<uid_t> uid) {
  std::vector<Job*> own;
  std::ranges::copy_if(jobs, std::back_inserter(own),
                       [&](const Job* job) { return !uid || job->call().uid() == *uid; });
  return own;
}

}  // namespace

bool Admission::Fits(std::span<Job* const> jobs, std::optional<uid_t> uid) const {
  const JobList own = OfUser(jobs, uid);
  // What cannot fit alone was refused.
  if (own.size() <= 1) return true;
  const uint64_t limit = residents_.budget().kv_bytes_per_uid;
  if (uid) return limit == 0 || KvFits(own, limit);
  if (std::ranges::any_of(own, &Job::runs_alone)) return false;
  std::set<const Model*> models;
  for (const Job* job : own) models.insert(job->model());
  uint64_t bytes = 0;
  for (const Model* model : models) bytes += residents_.budget().BytesToHold(*model);
  return bytes <= residents_.Capacity() && KvFits(own, residents_.Capacity() - bytes);
}

void Admission::Release(Job& job) {
  if (GenerationJob* generating = job.generating();
      generating != nullptr && job.state != State::kWaiting) {
    const KvOwner& owner = generating->conversation();
    // What may reach the disk: a turn that is stored, or else whole pages that came twice.
    int lasting = 0;
    if (owner == kNoConversation) {
      lasting = generating->repeated_tokens / kPageTokens * kPageTokens;
    } else if (!stopping_ && generating->IsToBeRecorded()) {
      lasting = generating->generation().cache().size();
    }
    residents_.Keep(generating->scope(), *job.model(), generating->generation().Suspend(), owner,
                    lasting);
  }
  job.StartOver();
  job.state = State::kWaiting;
}

void Admission::Clear(JobList victims, std::optional<uid_t> uid) {
  while (!victims.empty() && !Fits(holders_, uid)) {
    std::map<uid_t, uint64_t> held;
    for (const Job* job : holders_) held[job->call().uid()] += job->HeldBytes();
    const auto victim = std::ranges::max_element(victims, {}, [&](const Job* job) {
      return std::tuple(job->waits_for_client(), job->urgency, held[job->call().uid()],
                        job->call().received());
    });
    Log(LogLevel::kDebug, "a request of uid {} gives up its memory", (*victim)->call().uid());
    Release(**victim);
    std::erase(holders_, *victim);
    victims.erase(victim);
  }
}

void Admission::Shed(std::optional<uid_t> uid) {
  JobList victims = OfUser(holders_, uid);
  std::erase_if(victims, [](const Job* job) { return job->state == State::kRestoring; });
  Clear(std::move(victims), uid);
}

bool Admission::TryAdmit(Job& job, Clock::time_point now) {
  GenerationJob* generating = job.generating();
  if (generating != nullptr) {
    Generation& generation = generating->generation();
    // Later on, it would find what it left itself when it paused.
    if (!job.admitted && !generating->same_prompt())
      generating->repeated_tokens =
          residents_.RepeatedTokens(generating->scope(), generation.tokens());
    if (auto prefix = residents_.Fork(generating->scope(), generation.tokens())) {
      generation.Resume(std::move(*prefix));
    }
  }
  JobList victims, kept = {&job};
  for (Job* holder : holders_) (MayDisplace(job, *holder, now) ? victims : kept).push_back(holder);
  const uid_t uid = job.call().uid();
  if (!Fits(kept, uid) || !Fits(kept, std::nullopt)) {
    if (generating != nullptr) generating->generation().Suspend();
    return false;
  }
  holders_.push_back(&job);
  Clear(OfUser(victims, uid), uid);
  std::erase_if(victims, [](const Job* victim) { return victim->state == State::kWaiting; });
  Clear(std::move(victims), std::nullopt);
  job.state = State::kAdmitted;
  job.admitted = now;
  job.answering.reset();
  return true;
}

int Admission::UrgencyOf(const Flow& flow, Clock::time_point now) {
  const Clock::duration waited = now - last_served_.try_emplace(flow, now).first->second;
  if (std::ranges::count(holders_, flow, &Job::flow) > 0) return flow.priority;
  return static_cast<int>(std::max<int64_t>(0, flow.priority - waited / kAgingTime));
}

void Admission::Update(const Jobs& jobs, Clock::time_point now) {
  holders_.clear();
  JobList waiting;
  std::set<Flow> flows, holding;
  for (const auto& job : jobs) {
    const bool holds = job->state != State::kWaiting;
    if (holds || !job->waits_for_client()) flows.insert(job->flow());
    if (!holds) {
      if (!job->waits_for_client()) waiting.push_back(job.get());
      continue;
    }
    holders_.push_back(job.get());
    if (holding.insert(job->flow()).second) {
      Clock::time_point& served = last_served_.try_emplace(job->flow(), now).first->second;
      served = std::min(now, served + (now - last_update_));
    }
    if (job->answering) NoteServed(job->flow(), now);
    if (HasHadItsTurn(*job, now)) job->urgency = job->flow().priority;
  }
  last_update_ = now;
  std::erase_if(last_served_, [&](const auto& entry) { return !flows.contains(entry.first); });
  for (const Flow& flow : flows) Shed(flow.uid);
  Shed(std::nullopt);

  for (Job* job : waiting) job->urgency = UrgencyOf(job->flow(), now);
  std::ranges::stable_sort(waiting, {}, [&](const Job* job) {
    return std::pair(job->urgency, last_served_[job->flow()]);
  });
  std::set<Flow> blocked;
  for (Job* job : waiting) {
    if (blocked.contains(job->flow())) continue;
    job->urgency = UrgencyOf(job->flow(), now);
    if (!TryAdmit(*job, now)) blocked.insert(job->flow());
  }
}

}  // namespace hearth
