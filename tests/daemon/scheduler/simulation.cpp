#include "tests/daemon/scheduler/simulation.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

namespace hearth {

using State = Job::State;

struct Simulation::Client {
  Fate fate;
  std::function<void()> then;
  std::shared_ptr<Peer> peer = std::make_shared<Peer>();
  std::shared_ptr<Call> call;
  std::shared_ptr<Ledger::Charge> charge;
  std::optional<double> last_slice;
  Fate::End outcome = Fate::End::kCancelled;  // If its call ends now.
};

class Simulation::ScriptedJob final : public Job {
 public:
  ScriptedJob(Client& of, const void* key) : Job(of.call), client(of), key_(key) {}

  static ScriptedJob& Of(Job& job) { return static_cast<ScriptedJob&>(job); }
  const Script& script() const { return client.fate.script; }

  const void* batch_key() const override { return key_; }
  size_t HeldBytes() const override { return pages * kPageBytes; }
  size_t BytesToGoOn() const override {
    return key_ == nullptr ? 0 : (WantedPages() - pages) * kPageBytes;
  }
  int WantedPages() const { return script().prompt_pages + (answered + 3) / 4; }

  bool done() const override { return client.outcome != Fate::End::kCancelled; }
  void Fail(const Error& error) override {
    client.outcome = error.message.empty() ? Fate::End::kTooLarge : Fate::End::kAllocationFailed;
  }
  void Finish() override { call().Finish({}); }

  Client& client;
  int pages = 0;
  int answered = 0;
  int parts = 0;
  int part_slices = 0;

 private:
  const void* key_;
};

Simulation::~Simulation() {
  queue_.Stop();
  events_.clear();
  dispatcher_.Clear();
}

// ---- Clients

const Fate& Simulation::Send(const Script& script, std::function<void()> then) {
  Client& client = *clients_.emplace_back(std::make_shared<Client>());
  client.fate = {.script = script, .sent = now_};
  client.then = std::move(then);
  client.peer->account = script.uid;
  client.peer->deliver = [this, &client](const ipc::Event&) { End(client, client.outcome); };
  client.call = std::make_shared<Call>(client.peer, 1, script.priority, Now());
  client.charge = std::make_shared<Ledger::Charge>(ledger_, script.uid);
  if (script.cancels_at) After(*script.cancels_at, [this, &client] { Cancel(client); });
  if (script.stalls_at) {
    After(*script.stalls_at, [this, &client] {
      client.peer->stalled = true;
      After(client.fate.script.stall_seconds, [&client] { client.peer->stalled = false; });
      WatchStall(client);
    });
  }
  After(0, [this, &client] { Arrive(client); });
  return client.fate;
}

void Simulation::Repeat(const Script& script, double pause_seconds) {
  Send(script, [=, this] { After(pause_seconds, [=, this] { Repeat(script, pause_seconds); }); });
}

void Simulation::After(double seconds, std::function<void()> action) {
  events_.emplace(now_ + seconds, std::move(action));
}

void Simulation::Arrive(Client& client) {
  const Script& script = client.fate.script;
  if (client.call->cancelled()) return End(client, Fate::End::kCancelled);
  const Result<bool> has_room =
      client.charge->Ask(script.request_bytes, script.priority == ipc::PRIORITY_INTERACTIVE, Now());
  if (!has_room) return End(client, Fate::End::kTurnedAway);
  if (!*has_room) return After(0.5, [this, &client] { Arrive(client); });
  // Only a user's first large request may pass the capacity, when one other user has filled it.
  if (script.request_bytes > Ledger::kSmallBytes &&
      ledger_.BytesOf(script.uid) > script.request_bytes + kMiB) {
    EXPECT_LE(ledger_.total_bytes(), ledger_.capacity_bytes());
  }
  queue_.Push(client.call, false, script.prepared_bytes,
              [this, &client](const PreparationQueue::TicketPtr& ticket) {
                After(0.01, [this, &client, ticket] { Prepare(client, ticket); });
                return Status();
              });
}

void Simulation::Prepare(Client& client, const PreparationQueue::TicketPtr& ticket) {
  const Script& script = client.fate.script;
  ticket->Prepared(script.prepared_bytes);
  Jobs one;
  one.push_back(std::make_unique<ScriptedJob>(
      client, script.prompt_pages > 0 ? &world_.model_bytes[script.model] : nullptr));
  one.front()->Hold(ticket);
  dispatcher_.Add(one);
}

void Simulation::Cancel(Client& client) {
  client.call->Cancel();
  queue_.Sweep();
}

// As a connection does.
void Simulation::WatchStall(Client& client) {
  After(Seconds(Ledger::kPatience), [this, &client] {
    if (!client.peer->stalled || client.fate.end != Fate::End::kOpen) return;
    ledger_.IsPastShare(client.peer->account) ? Cancel(client) : WatchStall(client);
  });
}

void Simulation::End(Client& client, Fate::End end) {
  EXPECT_EQ(client.fate.end, Fate::End::kOpen);
  client.fate.end = end;
  client.fate.ended = now_;
  client.charge.reset();
  if (client.then) After(0, client.then);
}

bool Simulation::RunUntil(const std::function<bool()>& is_over, double most_seconds) {
  const double end = now_ - frozen_seconds_ + most_seconds;
  while (now_ - frozen_seconds_ < end && !testing::Test::HasFailure()) {
    while (!events_.empty() && events_.begin()->first <= now_)
      events_.extract(events_.begin()).mapped()();
    Jobs ended;
    dispatcher_.Review(ended);
    for (const auto& job : ended) job->Finish();
    ended.clear();
    if (is_over()) return true;
    if (dispatcher_.RunSlice() || std::ranges::any_of(dispatcher_.jobs(), [](const auto& job) {
          return job->done() && job->state != State::kReading;
        }))
      continue;
    // The scheduler's thread sleeps until something is posted.
    if (const auto next = dispatcher_.NextReview()) After(Seconds(*next - Now()) + 1e-3, [] {});
    if (events_.empty()) return false;
    now_ = std::max(now_, events_.begin()->first);
  }
  return false;
}

// ---- The host

Clock::time_point Simulation::Now() const {
  return Clock::time_point(
      std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(now_)));
}

JobHost::Limits Simulation::limits() const {
  return {world_.budget_bytes - std::min(world_.budget_bytes, ledger_.total_bytes()),
          world_.budget_bytes, world_.kv_bytes_per_uid};
}

uint64_t Simulation::ModelBytes(JobSpan jobs) const {
  uint64_t bytes = 0;
  uint32_t counted = 0;
  for (Job* job : jobs) {
    const int model = ScriptedJob::Of(*job).script().model;
    if ((counted >> model & 1) == 0) bytes += world_.model_bytes[model];
    counted |= 1U << model;
  }
  return bytes;
}

uint64_t Simulation::KvBytes(JobSpan jobs) const {
  uint64_t bytes = 0;
  for (const Job* job : jobs) bytes += job->HeldBytes() + job->BytesToGoOn();
  return bytes;
}

void Simulation::Release(Job& job) {
  EXPECT_TRUE(job.state != State::kReading || events_.empty());
  ScriptedJob& scripted = ScriptedJob::Of(job);
  if (!job.done() && !job.call().cancelled()) ++scripted.client.fate.pauses;
  scripted.pages = scripted.part_slices = 0;
}

bool Simulation::MakeRoom(JobSpan /*holders*/) {
  if (now_ >= disk_busy_until_ && Happens(world_.slow_disk / 10)) {
    disk_busy_until_ = now_ + 1;
    After(1, [] {});
  }
  return now_ >= disk_busy_until_;
}

void Simulation::Start(Job& job) {
  job.state = State::kRunning;
  if (Happens(world_.failed_allocations))
    return job.Fail({ErrorCode::kResourceExhausted, "out of memory"});
  if (!Happens(world_.slow_disk)) return;
  job.state = State::kReading;
  After(2, [&job] { job.state = State::kRunning; });
}

Status Simulation::Advance(Job& job, uint64_t room_bytes) {
  ScriptedJob& scripted = ScriptedJob::Of(job);
  const Script& script = scripted.script();
  const uint64_t wanted = script.peak_bytes * (scripted.part_slices + 1) / script.part_slices;
  if (wanted > room_bytes) return Failure({ErrorCode::kResourceExhausted, ""});
  if (Happens(world_.failed_allocations / 10))
    return Fail(ErrorCode::kResourceExhausted, "out of memory");
  job.tensor_bytes = wanted;
  if (wanted > 0) CheckBudget();
  Compute({{&job}});
  if (++scripted.part_slices < script.part_slices) return {};
  job.tensor_bytes = scripted.part_slices = 0;
  job.progressed = true;
  if (++scripted.parts == script.parts) scripted.client.outcome = Fate::End::kCompleted;
  return {};
}

void Simulation::Step(JobSpan batch, std::span<const Flow> /*flows*/, bool /*bounded*/,
                      Stepped done) {
  bool grew = false;
  for (Job* job : batch) {
    ScriptedJob& scripted = ScriptedJob::Of(*job);
    if (scripted.pages < scripted.WantedPages()) {
      ++scripted.pages;
      grew = true;
    }
    if (scripted.pages < scripted.WantedPages()) continue;
    job->progressed = true;
    if (++scripted.answered >= scripted.script().answer_slices)
      scripted.client.outcome = Fate::End::kCompleted;
  }
  if (grew) CheckBudget();
  Compute(batch);
  done(std::vector<int>(batch.size(), 1));
}

void Simulation::Compute(JobSpan jobs) {
  if (Happens(world_.freezes)) freeze_seconds_ = std::uniform_real_distribution(2., 900.)(random_);
  const double seconds = ScriptedJob::Of(*jobs[0]).script().slice_seconds;
  for (Job* job : jobs) {
    EXPECT_FALSE(job->waits_for_client());
    Client& client = ScriptedJob::Of(*job).client;
    const double running = now_ - frozen_seconds_;
    client.fate.computed_seconds += seconds / static_cast<double>(jobs.size());
    client.fate.longest_gap =
        std::max(client.fate.longest_gap, running - client.last_slice.value_or(running));
    client.last_slice = running;
  }
  frozen_seconds_ += freeze_seconds_;
  now_ += seconds + std::exchange(freeze_seconds_, 0);
}

// It counts what is held, apart from how Admission does.
void Simulation::CheckBudget() const {
  uint64_t bytes = 0;
  int holders = 0;
  std::set<int> models;
  std::map<uid_t, uint64_t> kv_bytes;
  for (const auto& job : dispatcher_.jobs()) {
    if (job->state == State::kWaiting) continue;
    const int model = ScriptedJob::Of(*job).script().model;
    ++holders;
    bytes += job->HeldBytes() + job->tensor_bytes;
    if (models.insert(model).second) bytes += world_.model_bytes[model];
    kv_bytes[job->call().uid()] += job->HeldBytes();
  }
  EXPECT_LE(bytes, holders == 1 ? world_.budget_bytes : limits().shared_bytes);
  if (world_.kv_bytes_per_uid == 0) return;
  for (const auto& [uid, held] : kv_bytes) EXPECT_LE(held, world_.kv_bytes_per_uid);
}

}  // namespace hearth
