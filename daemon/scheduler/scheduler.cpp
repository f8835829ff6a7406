#include "daemon/scheduler/scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

#include "engine/base/log.h"
#include "engine/kernels/kernel_set.h"

namespace hearth {
namespace {

using State = Job::State;

// While nothing changes, memory is counted and the status written only this often.
constexpr std::chrono::milliseconds kReviewInterval(100);

std::optional<Clock::time_point> Earlier(std::optional<Clock::time_point> a,
                                         std::optional<Clock::time_point> b) {
  return a && b ? std::min(a, b) : std::max(a, b);
}

}  // namespace

Scheduler::Scheduler(const Config& config, Ledger& ledger)
    : threads_(config.threads),
      memory_(config, threads_, mailbox_, ledger, lane_.aside()),
      host_(memory_, lane_, {*FindKernelSet(config.kernel_set), &threads_, memory_.tensors()}),
      dispatcher_(host_, ledger) {
  Publish();
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void Scheduler::Stop() {
  thread_ = {};
  lane_.Stop();
  host_.NoteStopping();
}

Scheduler::~Scheduler() {
  Stop();
  memory_.StopTransfers();
  mailbox_.RunPosted();
  dispatcher_.Clear();
  memory_.SaveAll();
}

void Scheduler::Submit(std::unique_ptr<ModelJob> job) {
  const auto one = std::make_shared<Jobs>();
  one->push_back(std::move(job));
  mailbox_.Post([this, one] { dispatcher_.Add(*one); });
}

void Scheduler::Wake() {
  mailbox_.Post([] {});
}

void Scheduler::MakeRoom(std::function<void()> done) {
  mailbox_.Post([this, done = std::move(done)] { await_room_.push_back(done); });
}

void Scheduler::AskForRoom(std::shared_ptr<const Call> call, uint64_t bytes, RoomJob::Task task) {
  Submit(std::make_unique<RoomJob>(std::move(call), bytes, mailbox_, std::move(task)));
}

void Scheduler::Shrink() {
  mailbox_.Post([this] { memory_.Shrink(); });
}

void Scheduler::RetainKv(KvScope scope, KvOwner conversation, std::vector<TokenId> tokens,
                         MemoryManager::Erased done) {
  mailbox_.Post(std::bind_front(&MemoryManager::Retain, &memory_, std::move(scope),
                                std::move(conversation), std::move(tokens),
                                AfterPublishing(std::move(done))));
}

void Scheduler::ForgetUser(uid_t uid, MemoryManager::Erased done) {
  mailbox_.Post([this, uid, done = AfterPublishing(std::move(done))] {
    usage_.Forget(uid);
    memory_.EraseUser(uid, done);
  });
}

// So that the client's next status no longer counts what was erased.
MemoryManager::Erased Scheduler::AfterPublishing(MemoryManager::Erased done) {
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
  while (!stop.stop_requested()) {
    try {
      if (!Cycle()) mailbox_.Wait(stop, Earlier(memory_.NextSave(), dispatcher_.NextReview()));
    } catch (const std::exception& error) {
      // In practice, the heap ran out. No job can be trusted after half a step.
      memory_.Shrink();
      Log(LogLevel::kError, "a step failed: {}", error.what());
      for (const auto& job : dispatcher_.jobs()) job->Fail({ErrorCode::kInternal, error.what()});
    }
  }
}

// False if there was nothing to do.
bool Scheduler::Cycle() {
  if (mailbox_.RunPosted() || !IsSteady()) Review();
  const Jobs& jobs = dispatcher_.jobs();
  const bool worked = dispatcher_.RunSlice() || std::ranges::any_of(jobs, [](const auto& job) {
                        return job->done() && job->state != State::kReading;
                      });
  if (worked || lane_.is_working() || std::ranges::all_of(jobs, &Job::waits_for_client))
    ++progress_;
  return worked;
}

// Whether every job is a running generation that needs no new KV page.
bool Scheduler::IsSteady() const {
  return !dispatcher_.jobs().empty() && Clock::now() < reviewed_ + kReviewInterval &&
         std::ranges::all_of(dispatcher_.jobs(), [](const auto& job) {
           return job->batch_key() != nullptr && job->state == State::kRunning && !job->done() &&
                  !job->call().cancelled() && job->BytesToGoOn() == 0 && !job->wants_spare_memory();
         });
}

void Scheduler::Review() {
  reviewed_ = Clock::now();
  memory_.Measure(/*with_heap=*/!dispatcher_.jobs().empty() || !await_room_.empty());
  dispatcher_.Review(ended_);
  for (const auto& job : ended_) usage_.Count(*job);
  progress_ += ended_.size();
  if (!await_room_.empty()) memory_.EvictAtOnce(0);
  for (const auto& done : std::exchange(await_room_, {})) done();
  memory_.DoHousekeeping();
  // Publish before the calls finish, so that a client's next status no longer counts its job.
  Publish();
  const bool falls_idle = dispatcher_.jobs().empty() && !ended_.empty();
  while (!ended_.empty()) {
    const std::unique_ptr<Job> job = std::move(ended_.front());
    ended_.pop_front();
    job->Finish();
  }
  if (falls_idle) {
    memory_.GiveBackSpare();
    Publish();
  }
}

void Scheduler::Publish() {
  ipc::DaemonStatus status;
  usage_.Describe(dispatcher_.jobs(), status);
  memory_.Describe(status);
  const std::lock_guard lock(mutex_);
  status_.Swap(&status);
}

}  // namespace hearth
