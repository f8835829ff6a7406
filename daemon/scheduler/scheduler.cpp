#include "daemon/scheduler/scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "engine/base/log.h"
#include "engine/kernels/kernel_set.h"
#include "engine/ops/onnx/op_call.h"

namespace hearth {
namespace {

using State = Job::State;

// A step that others may have to wait for reads about this much of prompts.
constexpr double kStepSeconds = 0.2;

// While nothing changes, memory is counted and the status written only this often.
constexpr std::chrono::milliseconds kReviewInterval(100);

// Fewer rows take hardly less time.
constexpr int kFewestPromptRows = 8;

}  // namespace

Scheduler::Scheduler(const Config& config)
    : threads_(config.threads),
      residents_(config, threads_, mailbox_),
      graph_context_{*FindKernelSet(config.kernel_set), &threads_, residents_.tensors()} {
  Publish();
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void Scheduler::Stop() {
  thread_ = {};
  admission_.NoteStopping();
}

Scheduler::~Scheduler() {
  Stop();
  residents_.StopTransfers();
  mailbox_.RunPosted();
  for (const auto& job : jobs_) admission_.Release(*job);
  jobs_.clear();
  residents_.SaveAll();
}

void Scheduler::Submit(std::unique_ptr<Job> job) {
  const auto one = std::make_shared<Jobs>();
  one->push_back(std::move(job));
  mailbox_.Post([this, one] { jobs_.splice(jobs_.end(), *one); });
}

void Scheduler::Wake() {
  mailbox_.Post([] {});
}

void Scheduler::Shrink() {
  mailbox_.Post([this] { residents_.Shrink(); });
}

void Scheduler::RetainKv(KvScope scope, KvOwner conversation, std::vector<TokenId> tokens,
                         Residents::Erased done) {
  mailbox_.Post(std::bind_front(&Residents::Retain, &residents_, std::move(scope),
                                std::move(conversation), std::move(tokens),
                                AfterPublishing(std::move(done))));
}

void Scheduler::ForgetUser(uid_t uid, Residents::Erased done) {
  mailbox_.Post([this, uid, done = AfterPublishing(std::move(done))] {
    usage_.Forget(uid);
    residents_.EraseUser(uid, done);
  });
}

// So that the client's next status no longer counts what was erased.
Residents::Erased Scheduler::AfterPublishing(Residents::Erased done) {
  return [this, done = std::move(done)](const Status& erased) {
    Publish();
    done(erased);
  };
}

ipc::DaemonStatus Scheduler::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

void Scheduler::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "scheduler");
  residents_.BelongToThisThread();
  while (!stop.stop_requested()) {
    try {
      if (!Cycle()) mailbox_.Wait(stop, residents_.NextSave());
    } catch (const std::exception& error) {
      // In practice, the heap ran out. No job can be trusted after half a step.
      residents_.Shrink();
      Log(LogLevel::kError, "a step failed: {}", error.what());
      for (const auto& job : jobs_) job->Fail({ErrorCode::kInternal, error.what()});
    }
  }
}

// False if there was nothing to do.
bool Scheduler::Cycle() {
  if (mailbox_.RunPosted() || !IsSteady()) Review();
  const bool worked = TakeTurn() || std::ranges::any_of(jobs_, [](const auto& job) {
                        return job->done() && job->state != State::kRestoring;
                      });
  if (worked || std::ranges::all_of(jobs_, &Job::waits_for_client)) ++progress_;
  return worked;
}

// Whether every job is a generation that goes on within the pages that it has.
bool Scheduler::IsSteady() const {
  return !jobs_.empty() && Clock::now() < reviewed_ + kReviewInterval &&
         std::ranges::all_of(jobs_, [](const auto& job) {
           return job->generating() != nullptr && job->state == State::kRunning && !job->done() &&
                  !job->call().cancelled() && job->BytesToGoOn() == 0;
         });
}

void Scheduler::Review() {
  reviewed_ = Clock::now();
  for (const auto& job : jobs_) job->TakeInput();
  TakeEnded();
  if (!jobs_.empty()) residents_.MeasureOverhead();
  admission_.Update(jobs_, reviewed_);
  may_grow_ = ClearMemory();
  residents_.Tidy();
  // Before a client hears of the end, so that its next status does not count its job.
  Publish();
  const bool falls_idle = jobs_.empty() && !ended_.empty();
  while (!ended_.empty()) {
    const std::unique_ptr<Job> job = std::move(ended_.front());
    ended_.pop_front();
    job->Finish();
  }
  if (falls_idle) {
    residents_.GiveBackSpare();
    Publish();
  }
}

void Scheduler::TakeEnded() {
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    const auto at = next++;
    Job& job = **at;
    // Its pages are being written to. That stops at the next one if it is cancelled.
    if (job.state == State::kRestoring || (!job.done() && !job.call().cancelled())) continue;
    if (job.admitted) admission_.NoteServed(job.flow(), Clock::now());
    admission_.Release(job);
    usage_.Count(job);
    ended_.splice(ended_.end(), jobs_, at);
  }
}

// Evicts what is idle until the admitted jobs fit, and then starts them. False while that waits for
// the disk.
bool Scheduler::ClearMemory() {
  Claims claims;
  for (const auto& job : jobs_) {
    if (job->state == State::kWaiting) continue;
    claims.models.insert(job->model());
    claims.interactive |= job->flow().priority == ipc::PRIORITY_INTERACTIVE &&
                          (job->state == State::kAdmitted || job->BytesToGoOn() > 0);
    claims.new_kv_bytes += job->BytesToGoOn();
    claims.kv_bytes[job->call().uid()] += job->HeldBytes() + job->BytesToGoOn();
  }
  if (!residents_.MakeRoom(std::move(claims))) return false;
  for (const auto& job : jobs_) {
    if (job->state == State::kAdmitted) Start(*job);
  }
  return true;
}

void Scheduler::Start(Job& job) {
  GenerationJob* generating = job.generating();
  job.state = State::kRunning;
  if (const Status loaded = residents_.Load(job.served(), generating != nullptr); !loaded) {
    return job.Fail(loaded.error());
  }
  if (generating == nullptr) return;
  Generation& generation = generating->generation();
  const bool restores = residents_.Restore(
      generating->scope(), generation.tokens(), generating->incoming.emplace(generation.Suspend()),
      job.call(), [generating] {
        generating->generation().Resume(*std::exchange(generating->incoming, {}));
        generating->state = State::kRunning;
      });
  if (restores) {
    job.state = State::kRestoring;
  } else {
    generation.Resume(*std::exchange(generating->incoming, {}));
  }
}

bool Scheduler::TakeTurn() {
  std::vector<Job*> ready;
  std::set<Flow> ready_flows;
  for (const auto& job : jobs_) {
    if (job->state != State::kRunning || job->done() || job->waits_for_client()) continue;
    if (!may_grow_ && job->BytesToGoOn() > 0) continue;
    ready.push_back(job.get());
    ready_flows.insert(job->flow());
  }
  const std::vector<Flow> flows = fair_share_.Choose(ready_flows);
  if (flows.empty()) return false;
  Job& lead = **std::ranges::min_element(ready, {}, [&](const Job* job) {
    return std::pair(job->flow() != flows[0], job->last_turn);
  });
  lead.last_turn = ++turn_;
  if (lead.generating() == nullptr) {
    const Clock::time_point start = Clock::now();
    lead.Advance(graph_context_);
    fair_share_.Charge(lead.flow(), Seconds(Clock::now() - start));
    return true;
  }
  std::vector<GenerationJob*> batch;
  for (Job* job : ready) {
    if (job->generating() != nullptr && job->model() == lead.model() &&
        std::ranges::count(flows, job->flow()) > 0) {
      batch.push_back(job->generating());
    }
  }
  const auto rivals = std::ranges::count_if(
      ready, [&](const Job* job) { return job->flow().priority <= flows[0].priority; });
  Step(std::move(batch), flows, /*alone=*/rivals == 1);
  return true;
}

void Scheduler::Step(std::vector<GenerationJob*> batch, std::span<const Flow> flows, bool alone) {
  Residents::Runner& runner = residents_.RunnerOf(*batch[0]->model());
  // Of one flow's prompts, the oldest and the shortest take turns, so that neither waits long.
  runner.favours_short = !runner.favours_short;
  std::ranges::stable_sort(batch, {}, [&](const GenerationJob* job) {
    const int pending = job->generation().next_cache_size() - job->pages().size();
    return std::pair(std::ranges::find(flows, job->flow()), runner.favours_short ? pending : 0);
  });
  std::vector<Generation*> generations;
  std::vector<int> rows;
  for (const GenerationJob* job : batch) {
    generations.push_back(&job->generation());
    rows.push_back(job->pages().size());
  }
  const bool prefills = std::ranges::any_of(generations, &Generation::prefilling);
  const bool bounded = !alone || flows[0].priority == ipc::PRIORITY_BACKGROUND;

  const Clock::time_point start = Clock::now();
  runner.batcher.Step(generations,
                      bounded ? std::max(kFewestPromptRows, runner.prompt_rows) : INT_MAX);
  const Clock::time_point now = Clock::now();

  int total = 0;
  for (size_t index = 0; index < batch.size(); ++index) {
    total += rows[index] = batch[index]->pages().size() - rows[index];
  }
  const double seconds_per_row = Seconds(now - start) / std::max(total, 1);
  if (prefills && total >= kFewestPromptRows) {
    runner.prompt_rows = static_cast<int>(std::min(kStepSeconds / seconds_per_row, 2.0 * total));
  }
  for (size_t index = 0; index < batch.size(); ++index) {
    batch[index]->last_turn = turn_;
    fair_share_.Charge(batch[index]->flow(), rows[index] * seconds_per_row);
    batch[index]->Stream(now);
  }
}

void Scheduler::Publish() {
  ipc::DaemonStatus status;
  usage_.Describe(jobs_, status);
  residents_.Describe(status);
  const std::lock_guard lock(mutex_);
  status_.Swap(&status);
}

}  // namespace hearth
