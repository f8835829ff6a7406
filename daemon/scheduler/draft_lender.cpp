#include "daemon/scheduler/draft_lender.h"

#include <utility>

#include "engine/base/log.h"

namespace hearth {
namespace {

// A draft model is taken up only with one part in this many to spare, so that a budget that is
// nearly full does not load and evict it by turns.
constexpr uint64_t kSpareParts = 8;

KvScope ScopeOfDraft(const GenerationJob& job) {
  return {.uid = job.call().uid(), .package = job.draft().served->hash(), .drafts = true};
}

}  // namespace

// Not before the first token, which loading the model would delay.
bool DraftLender::WantsDraft(GenerationJob& job) {
  if (!job.draft().served) return false;
  const Generation& generation = job.generation();
  const std::optional<Error>& failure = generation.draft_state().failure();
  if (failure) {
    Log(LogLevel::kWarning, "a request on '{}' goes on without its draft model '{}': {}",
        job.served()->name, job.draft().served->name, failure->message);
  }
  if (failure || job.draft().served->is_retired() ||
      std::ssize(generation.tokens()) > job.draft().served->model->info().context_length) {
    TakeBack(job);
    job.DropDraft();
    return false;
  }
  return job.state == Job::State::kRunning && !generation.prefilling();
}

void DraftLender::Claim(std::span<GenerationJob* const> jobs, uint64_t free_bytes, Claims& claims) {
  const Budget& budget = memory_.budget();
  chosen_.clear();
  claimed_bytes_ = 0;
  for (GenerationJob* job : jobs) {
    // In the middle of a step on the GPU, a job keeps what it has.
    const bool keeps =
        job->state == Job::State::kReading && job->generation().draft_state().attached();
    if (!keeps && !WantsDraft(*job)) {
      TakeBack(*job);
      continue;
    }
    const Model& model = *job->draft().served->model;
    const DraftState& state = job->generation().draft_state();
    job->draft_horizon = CeilDiv(job->generation().next_cache_size(), kPageTokens) * kPageTokens;
    const KvSequence empty = memory_.EmptyCache(model);
    const KvSequence& cache = state.attached() ? state.cache() : empty;
    const uint64_t new_bytes =
        DraftState::BytesToGrow(cache, job->draft_horizon, budget.options.step_rows);
    const uint64_t kv_bytes = cache.bytes() + new_bytes;
    const uint64_t bytes =
        kv_bytes + (claims.models.contains(&model) ? 0 : memory_.BytesToHold(model));
    uint64_t& of_user = claims.kv_bytes[job->call().uid()];
    const bool lacks_room =
        claimed_bytes_ + bytes + (state.attached() ? 0 : bytes / kSpareParts) > free_bytes ||
        (budget.kv_bytes_per_uid != 0 && of_user + kv_bytes > budget.kv_bytes_per_uid);
    if (lacks_room && !keeps) {
      TakeBack(*job);
      continue;
    }
    claims.models.insert(&model);
    claims.new_bytes += new_bytes;
    of_user += kv_bytes;
    claimed_bytes_ += bytes;
    chosen_.push_back(job);
  }
}

void DraftLender::Lend() {
  for (GenerationJob* job : std::exchange(chosen_, {})) {
    DraftState& state = job->generation().draft_state();
    state.LimitTo(job->draft_horizon);
    if (state.attached()) continue;
    const auto& [served, cost] = job->draft();
    if (Status loaded = memory_.Load(served, /*steps_on_cpu=*/true); !loaded) {
      state.Fail(std::move(loaded.error()));
      continue;
    }
    const std::span<const TokenId> tokens = job->generation().tokens();
    state.Attach(*memory_.RunnerOf(*served->model).decoder, cost,
                 memory_.Fork(ScopeOfDraft(*job), tokens.first(tokens.size() - 1))
                     .value_or(memory_.EmptyCache(*served->model)));
  }
}

// It is kept as a cold prefix, which is evicted first and never saved, and it is erased with the
// conversation.
void DraftLender::TakeBack(GenerationJob& job) {
  DraftState& state = job.generation().draft_state();
  if (!state.attached()) return;
  KvSequence cache = state.Detach(job.generation().tokens());
  if (state.failure() || job.draft().served->is_retired()) return;
  memory_.Keep(ScopeOfDraft(job), *job.draft().served->model, std::move(cache), job.conversation(),
               /*lasting_tokens=*/0);
}

}  // namespace hearth
