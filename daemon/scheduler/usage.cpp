#include "daemon/scheduler/usage.h"

#include "daemon/scheduler/jobs/generation_job.h"
#include "daemon/scheduler/jobs/room_job.h"

namespace hearth {
namespace {

// Apps name themselves. Past this, a user's new names are counted as one.
constexpr ptrdiff_t kMaxAppsPerUid = 32;

// A started RoomJob is not counted: its request is being prepared, or has its own job by now.
bool IsHidden(Job& job) {
  const RoomJob* room = ModelJob::Of(job).room();
  return room != nullptr && room->has_started();
}

uint64_t DraftKvBytes(Job& job) {
  const GenerationJob* generating = ModelJob::Of(job).generating();
  if (generating == nullptr) return 0;
  const DraftState& draft = generating->generation().draft_state();
  return draft.attached() ? draft.cache().bytes() : 0;
}

}  // namespace

Usage::Key Usage::KeyOf(const Job& job) {
  const uid_t uid = job.call().uid();
  Key key{uid, job.call().peer().app};
  if (apps_.contains(key)) return key;
  if (std::distance(apps_.lower_bound({uid, ""}), apps_.lower_bound({uid + 1, ""})) >=
      kMaxAppsPerUid) {
    key.second = "others";
  }
  apps_[key].set_uid(uid);
  apps_[key].set_name(key.second);
  return key;
}

void Usage::Count(Job& job) {
  if (IsHidden(job)) return;
  ipc::AppStatus& app = apps_[KeyOf(job)];
  app.set_finished_requests(app.finished_requests() + 1);
  const GenerationJob* generating = ModelJob::Of(job).generating();
  if (generating == nullptr || generating->generation().generated_tokens() == 0) return;
  const Generation& generation = generating->generation();
  app.set_prompt_tokens(app.prompt_tokens() + generation.prompt_tokens());
  app.set_cached_tokens(app.cached_tokens() + generation.cached_tokens());
  app.set_generated_tokens(app.generated_tokens() + generation.generated_tokens());
  app.set_decoded_tokens(app.decoded_tokens() + generating->decoded_tokens());
  app.set_prefill_seconds(app.prefill_seconds() + generating->prefill_seconds());
  app.set_decode_seconds(app.decode_seconds() + generating->decode_seconds());
  if (const DraftState& draft = generation.draft_state(); draft.guesses() > 0) {
    app.set_draft_guesses(app.draft_guesses() + draft.guesses());
    app.set_draft_hits(app.draft_hits() + draft.hits());
  }
}

void Usage::Describe(const Jobs& jobs, ipc::DaemonStatus& status) {
  for (const auto& job : jobs) KeyOf(*job);
  std::map<Key, ipc::AppStatus*> listed;
  for (const auto& [key, app] : apps_) *(listed[key] = status.add_apps()) = app;
  for (const auto& job : jobs) {
    if (IsHidden(*job)) continue;
    ipc::AppStatus& app = *listed[KeyOf(*job)];
    const bool waits = job->state == Job::State::kWaiting;
    if (job->waits_for_client() || (waits && job->admitted_at)) {
      app.set_paused_requests(app.paused_requests() + 1);
    } else if (waits) {
      app.set_queued_requests(app.queued_requests() + 1);
    } else {
      app.set_running_requests(app.running_requests() + 1);
    }
    app.set_kv_bytes(app.kv_bytes() + job->HeldBytes() + DraftKvBytes(*job));
  }
  status.set_active_requests(jobs.size());
}

}  // namespace hearth
