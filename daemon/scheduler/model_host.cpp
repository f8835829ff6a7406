#include "daemon/scheduler/model_host.h"

#include <algorithm>
#include <utility>

#include "daemon/scheduler/batch_step.h"
#include "daemon/scheduler/jobs/generation_job.h"
#include "daemon/scheduler/jobs/room_job.h"

namespace hearth {
namespace {

using State = Job::State;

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
  for (const Model* model : ModelsOf(jobs)) bytes += memory_.BytesToHold(*model);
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
  if (const RoomJob* room = Room(job)) {
    job.tensor_bytes = room->bytes();
    return;
  }
  ModelJob::Of(job).gpu = memory_.GpuOf(*ModelJob::Of(job).model());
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
  ModelJob::Of(job).gpu.reset();
}

void ModelHost::Release(Job& job) {
  ModelJob::Of(job).StartOver();
  KeepKv(job);
  GiveBack(job);
}

void ModelHost::KeepKv(Job& job) {
  GenerationJob* generating = Generating(job);
  if (generating == nullptr || job.state == State::kWaiting || !generating->shares_kv()) return;
  drafts_.TakeBack(*generating);
  generating->draft_horizon = 0;
  // What a GPU left, after a failure or in the middle of a step, may be anything.
  if (generating->gpu && (MustMove(job) || job.state == State::kReading)) return;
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
  Claims claims{.models = ModelsOf(holders),
                .is_lone = holders.size() == 1 && holders[0]->state != State::kReading};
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
  ModelJob& own = ModelJob::Of(job);
  GenerationJob* generating = Generating(job);
  Status loaded = memory_.Load(own.served(), /*steps_on_cpu=*/false);
  if (loaded && memory_.NeedsTrial(*own.model())) return StartTrial(own);
  if (loaded && MustMove(job)) return;
  job.state = State::kRunning;
  if (loaded && generating != nullptr && !own.gpu)
    loaded = memory_.Load(own.served(), /*steps_on_cpu=*/true);
  if (!loaded) return job.Fail(loaded.error());
  if (generating != nullptr && generating->shares_kv()) RestoreKv(*generating);
}

// The job keeps its model claimed, and is started again afterwards.
void ModelHost::StartTrial(ModelJob& job) {
  if (lane_.busy()) return;
  job.state = State::kReading;
  const Status started = lane_.Start([this, &job] { memory_.RunTrial(*job.model(), context_); },
                                     [&job](double /*seconds*/) { job.state = State::kAdmitted; });
  if (started) return;
  job.state = State::kRunning;
  job.Fail(started.error());
}

void ModelHost::RestoreKv(GenerationJob& job) {
  Generation& generation = job.generation();
  const auto resume = [&job] {
    job.generation().Resume(*std::exchange(job.incoming, {}));
    job.state = State::kRunning;
  };
  KvSequence& incoming = job.incoming.emplace(generation.Suspend());
  if (incoming.UseAllocator(job.gpu ? job.gpu->runner->decoder->allocator() : nullptr) &&
      memory_.Restore(job.scope(), generation.cache_keys(), incoming, job.call(), resume)) {
    job.state = State::kReading;
  } else {
    resume();
  }
}

bool ModelHost::MustMove(Job& job) {
  const ModelJob& own = ModelJob::Of(job);
  return Room(job) == nullptr && own.gpu != memory_.GpuOf(*own.model());
}

bool ModelHost::MayRun(Job& job) {
  if (!ModelJob::Of(job).gpu) return true;
  return !MustMove(job) && (job.batch_key() == nullptr || !lane_.busy());
}

// Only this thread allocates tensors, so the change in their total is the job's.
Status ModelHost::Advance(Job& job, uint64_t room_bytes) {
  ModelJob& sliced = ModelJob::Of(job);
  const TensorMemory& tensors = context_.memory;
  // So that whether it fits does not depend on the blocks that earlier runs left.
  if (job.runs_alone && job.tensor_bytes == 0) tensors.Trim(0);
  const uint64_t of_others = SaturatingSub(tensors.used_bytes(), job.tensor_bytes);
  tensors.SetLimit(of_others + SaturatingSub(room_bytes, drafts_.claimed_bytes()));
  OpContext context = context_;
  if (sliced.gpu) context.gpu = &sliced.gpu->context;
  Status went_on = sliced.Advance(context);
  tensors.SetLimit(memory_.budget().LoneBytes());
  job.tensor_bytes = SaturatingSub(tensors.used_bytes(), of_others);
  if (std::function<void()> read = sliced.TakeRead()) {
    memory_.Read(job.flow(), std::move(read), [&job] { job.state = State::kRunning; });
    job.state = State::kReading;
  }
  if (lane_.Forward([&job] { job.state = State::kRunning; })) job.state = State::kReading;
  // A job may give up its memory by itself.
  if (job.state == State::kWaiting) sliced.gpu.reset();
  if (went_on || went_on.error().code != ErrorCode::kDevice || !sliced.gpu) return went_on;
  memory_.LeaveGpu(*sliced.gpu, went_on.error());
  return {};
}

void ModelHost::Step(JobSpan batch, std::span<const Flow> flows, bool bounded, Stepped done) {
  const ModelJob& lead = ModelJob::Of(*batch[0]);
  const std::shared_ptr<GpuModel> gpu = lead.gpu;
  Runner& runner = gpu ? *gpu->runner : memory_.RunnerOf(lead.model()->base());
  // The GPU's jobs wait for this thread between their steps.
  const auto step =
      std::make_shared<BatchStep>(runner, batch, flows, bounded || lane_.is_working());
  if (!gpu) {
    const Clock::time_point start = Clock::now();
    step->Run();
    return done(step->Finish(Seconds(Clock::now() - start)));
  }
  const std::vector<Job*> jobs(batch.begin(), batch.end());
  const auto set_states = [jobs](State state) {
    for (Job* job : jobs) job->state = state;
  };
  set_states(State::kReading);
  const Status started = lane_.Start([step] { step->Run(); },
                                     [=, done = std::move(done)](double seconds) {
                                       set_states(State::kRunning);
                                       done(step->Finish(seconds));
                                     });
  if (started) return;
  set_states(State::kRunning);
  memory_.LeaveGpu(*gpu, started.error());
}

}  // namespace hearth
