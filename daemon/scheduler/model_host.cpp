#include "daemon/scheduler/model_host.h"

#include <algorithm>
#include <climits>
#include <numeric>
#include <utility>

#include "daemon/scheduler/jobs/generation_job.h"
#include "daemon/scheduler/jobs/room_job.h"
#include "engine/package/package.h"

namespace hearth {
namespace {

using State = Job::State;

// A bounded step, which other jobs may be waiting for, prefills for about this long.
constexpr double kStepSeconds = 0.2;

// A step with fewer rows than this is hardly any faster.
constexpr int kFewestPromptRows = 8;

GenerationJob* Generating(Job& job) { return ModelJob::Of(job).generating(); }
RoomJob* Room(Job& job) { return ModelJob::Of(job).room(); }

}  // namespace

JobHost::Limits ModelHost::limits() const {
  const Budget& budget = memory_.budget();
  return {memory_.Capacity(), budget.LoneBytes(), budget.kv_bytes_per_uid};
}

std::set<const Model*> ModelHost::ModelsOf(JobSpan jobs) const {
  std::set<const Model*> models = memory_.pinned();
  for (Job* job : jobs) {
    if (Room(*job) != nullptr) continue;
    const Model* model = ModelJob::Of(*job).model();
    models.insert({model, &model->base()});
  }
  return models;
}

uint64_t ModelHost::ModelBytes(JobSpan jobs) const {
  uint64_t bytes = 0;
  for (const Model* model : ModelsOf(jobs)) bytes += memory_.budget().BytesToHold(*model);
  return bytes;
}

uint64_t ModelHost::KvBytes(JobSpan jobs) const {
  std::vector<const KvBlock*> blocks;
  uint64_t bytes = 0;
  for (Job* job : jobs) {
    const GenerationJob* generating = Generating(*job);
    bytes += job->BytesToGoOn() + (generating == nullptr ? job->HeldBytes() : 0);
    if (generating == nullptr) continue;
    bytes += generating->generation().cross_kv_bytes();
    std::ranges::copy(generating->pages().Blocks(), std::back_inserter(blocks));
  }
  std::ranges::sort(blocks);
  blocks.erase(std::unique(blocks.begin(), blocks.end()), blocks.end());
  for (const KvBlock* block : blocks) bytes += block->size;
  return bytes;
}

void ModelHost::Borrow(Job& job) {
  if (const RoomJob* room = Room(job)) job.tensor_bytes = room->bytes();
  GenerationJob* generating = Generating(job);
  if (generating == nullptr || !generating->shares_kv()) return;
  Generation& generation = generating->generation();
  // Only on first admission: after a pause, the job would match the KV that it left itself.
  if (!job.admitted_at && !generating->same_prompt())
    generating->repeated_tokens =
        memory_.RepeatedTokens(generating->scope(), generation.cache_keys());
  if (!job.admitted_at)
    generation.ExpectFork(memory_.ForkPoint(generating->scope(), generation.cache_keys()));
  if (auto prefix = memory_.Fork(generating->scope(), generation.cache_keys())) {
    generation.Resume(std::move(*prefix));
  }
}

void ModelHost::GiveBack(Job& job) {
  job.tensor_bytes = 0;
  if (GenerationJob* generating = Generating(job)) generating->generation().Suspend();
}

void ModelHost::Release(Job& job) {
  ModelJob::Of(job).StartOver();
  GenerationJob* generating = Generating(job);
  if (generating == nullptr || job.state == State::kWaiting) return;
  if (!generating->shares_kv()) return GiveBack(job);
  drafts_.TakeBack(*generating);
  generating->draft_horizon = 0;
  const KvOwner& owner = generating->conversation();
  // KV may be saved only for a turn that is stored, or for whole pages that were sent twice.
  int lasting = 0;
  if (owner == kNoConversation) {
    // A state exists only at its checkpoint, which need not be at the end of a page.
    const int unit = generating->pages().layout().state_bytes > 0 ? 1 : kPageTokens;
    lasting = generating->repeated_tokens / unit * unit;
  } else if (!stopping_ && generating->IsToBeRecorded()) {
    lasting = generating->generation().cache().size();
  }
  memory_.Keep(generating->scope(), *generating->model(), generating->generation().Suspend(), owner,
               lasting);
}

bool ModelHost::MakeRoom(JobSpan holders) {
  Claims claims{.models = ModelsOf(holders)};
  for (Job* job : holders) {
    claims.interactive |= job->flow().priority == ipc::PRIORITY_INTERACTIVE &&
                          (job->state == State::kAdmitted || job->BytesToGoOn() > 0);
    claims.new_bytes += Room(*job) != nullptr ? job->tensor_bytes : job->BytesToGoOn();
    claims.kv_bytes[job->call().uid()] += job->HeldBytes() + job->BytesToGoOn();
  }
  ClaimDrafts(holders, claims);
  if (!memory_.MakeRoom(std::move(claims))) return false;
  drafts_.Lend();
  return true;
}

void ModelHost::ClaimDrafts(JobSpan holders, Claims& claims) {
  std::vector<GenerationJob*> drafting;
  uint64_t taken = 0;
  for (Job* job : holders) {
    taken += job->tensor_bytes;
    GenerationJob* generating = Generating(*job);
    if (generating != nullptr && generating->draft().served) drafting.push_back(generating);
  }
  // Counting the pages takes time, which only jobs with a draft model need to spend.
  if (!drafting.empty()) taken += ModelBytes(holders) + KvBytes(holders);
  drafts_.Claim(drafting, SaturatingSub(memory_.Capacity(), taken), claims);
}

void ModelHost::Start(Job& job) {
  if (RoomJob* room = Room(job)) {
    room->Start();
    // Its bytes are in the ledger now.
    return memory_.Measure(/*with_heap=*/false);
  }
  GenerationJob* generating = Generating(job);
  job.state = State::kRunning;
  const Status loaded = memory_.Load(ModelJob::Of(job).served(), generating != nullptr);
  if (!loaded) return job.Fail(loaded.error());
  if (generating == nullptr || !generating->shares_kv()) return;
  Generation& generation = generating->generation();
  const bool restores =
      memory_.Restore(generating->scope(), generation.cache_keys(),
                      generating->incoming.emplace(generation.Suspend()), job.call(), [generating] {
                        generating->generation().Resume(*std::exchange(generating->incoming, {}));
                        generating->state = State::kRunning;
                      });
  if (restores) {
    job.state = State::kReading;
  } else {
    generation.Resume(*std::exchange(generating->incoming, {}));
  }
}

// Only this thread allocates tensors, so the change in their total is the job's.
Status ModelHost::Advance(Job& job, uint64_t room_bytes) {
  ModelJob& sliced = ModelJob::Of(job);
  const TensorMemory& tensors = context_.memory;
  // So that whether it fits does not depend on the blocks that earlier runs left.
  if (job.runs_alone && job.tensor_bytes == 0) tensors.Trim(0);
  const uint64_t of_others = SaturatingSub(tensors.used_bytes(), job.tensor_bytes);
  tensors.SetLimit(of_others + SaturatingSub(room_bytes, drafts_.claimed_bytes()));
  Status went_on = sliced.Advance(context_);
  tensors.SetLimit(memory_.budget().LoneBytes());
  job.tensor_bytes = SaturatingSub(tensors.used_bytes(), of_others);
  if (std::function<void()> read = sliced.TakeRead()) {
    memory_.Read(job.flow(), std::move(read), [&job] { job.state = State::kRunning; });
    job.state = State::kReading;
  }
  return went_on;
}

std::vector<int> ModelHost::Step(JobSpan batch, std::span<const Flow> flows, bool bounded) {
  std::vector<GenerationJob*> jobs;
  std::vector<int> rows;
  for (Job* job : batch) {
    jobs.push_back(Generating(*job));
    rows.push_back(jobs.back()->pages().size());
  }
  MemoryManager::Runner& runner = memory_.RunnerOf(jobs[0]->model()->base());
  // Within a flow, steps alternate between the oldest prompt and the shortest, so that neither
  // waits long.
  runner.favours_short = !runner.favours_short;
  std::vector<GenerationJob*> in_order = jobs;
  std::ranges::stable_sort(in_order, {}, [&](const GenerationJob* job) {
    const int pending = job->generation().next_cache_size() - job->pages().size();
    return std::pair(std::ranges::find(flows, job->flow()), runner.favours_short ? pending : 0);
  });
  std::vector<Generation*> generations(jobs.size());
  std::ranges::transform(in_order, generations.begin(),
                         [](const GenerationJob* job) { return &job->generation(); });
  const bool prefills = std::ranges::any_of(generations, &Generation::prefilling);

  const Clock::time_point start = Clock::now();
  runner.batcher.Step(generations,
                      bounded ? std::max(kFewestPromptRows, runner.prompt_rows) : INT_MAX);
  const Clock::time_point now = Clock::now();

  for (size_t index = 0; index < jobs.size(); ++index) {
    // A step may leave a sequence to be computed again.
    rows[index] = std::max(0, jobs[index]->pages().size() - rows[index]);
    // The decoder checks only the base's package.
    const Model& model = *jobs[index]->model();
    if (const Status intact = model.adapter() != nullptr ? model.package().CheckIntact() : Status();
        !intact) {
      jobs[index]->Fail(intact.error());
      continue;
    }
    jobs[index]->Stream(now);
  }
  if (const int total = std::reduce(rows.begin(), rows.end());
      prefills && total >= kFewestPromptRows) {
    runner.prompt_rows =
        static_cast<int>(total * std::min(kStepSeconds / Seconds(now - start), 2.0));
  }
  return rows;
}

}  // namespace hearth
