// The daemon's policy in a world of scripted requests and a fake clock. The ledger, the preparation
// queue, the dispatcher and its admission are the real ones. Each allocation is checked against the
// budget, and a breach fails the test.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <optional>
#include <random>

#include "daemon/scheduler/policy/dispatcher.h"
#include "daemon/scheduler/policy/preparation_queue.h"

namespace hearth {

inline constexpr uint64_t kMiB = 1 << 20;

struct Script {
  uid_t uid = 1;
  int priority = ipc::PRIORITY_NORMAL;
  int model = 0;
  uint64_t request_bytes = 100;
  uint64_t prepared_bytes = 1000;
  double slice_seconds = 0.1;

  // A generation reads a page of its prompt each turn, and then grows by one every fourth.
  int prompt_pages = 0;
  int answer_slices = 0;

  // Without a prompt, it is a graph. Each part's tensors grow to the peak, and a pause loses the
  // part.
  int parts = 1;
  int part_slices = 1;
  uint64_t peak_bytes = 0;

  // In seconds since it was sent.
  std::optional<double> cancels_at;
  std::optional<double> stalls_at;
  double stall_seconds = 0;

  int most_pages() const { return prompt_pages + answer_slices / 4 + (prompt_pages > 0 ? 1 : 0); }
};

struct Fate {
  enum class End { kOpen, kCompleted, kCancelled, kTurnedAway, kTooLarge, kAllocationFailed };

  Script script;
  End end = End::kOpen;
  double sent = 0;
  double ended = 0;
  double computed_seconds = 0;
  double longest_gap = 0;  // Between two of its turns.
  int pauses = 0;
};

class Simulation final : private JobHost {
 public:
  static constexpr uint64_t kPageBytes = kMiB;

  struct World {
    uint64_t budget_bytes = 200 * kMiB;
    uint64_t kv_bytes_per_uid = 0;
    std::vector<uint64_t> model_bytes = {10 * kMiB};
    // Each of these is a chance, for a turn or a start.
    double freezes = 0;
    double failed_allocations = 0;
    double slow_disk = 0;
  };

  Simulation(World world, uint32_t seed) : world_(std::move(world)), random_(seed) {}
  ~Simulation() override;

  // The fate lasts as long as the simulation. `then` runs when the request has ended.
  const Fate& Send(const Script& script, std::function<void()> then = nullptr);
  // Sends it again each time that it has ended, after a pause.
  void Repeat(const Script& script, double pause_seconds);
  void After(double seconds, std::function<void()> action);
  // The next turn takes this much longer.
  void Freeze(double seconds) { freeze_seconds_ = seconds; }

  // False if `is_over` does not hold within so many seconds of running. Freezes do not count.
  bool RunUntil(const std::function<bool()>& is_over, double most_seconds);

  double now() const { return now_; }
  const Ledger& ledger() const { return ledger_; }

 private:
  class ScriptedJob;
  struct Client;

  Clock::time_point Now() const override;
  Limits limits() const override;
  uint64_t ModelBytes(JobSpan jobs) const override;
  uint64_t KvBytes(JobSpan jobs) const override;
  void Borrow(Job& /*job*/) override {}
  void GiveBack(Job& /*job*/) override {}
  void Release(Job& job) override;
  bool MakeRoom(JobSpan holders) override;
  void Start(Job& job) override;
  Status Advance(Job& job, uint64_t room_bytes) override;
  void Step(JobSpan batch, std::span<const Flow> flows, bool bounded, Stepped done) override;

  bool Happens(double chance) { return std::bernoulli_distribution(chance)(random_); }
  void Arrive(Client& client);
  void Prepare(Client& client, const PreparationQueue::TicketPtr& ticket);
  void Cancel(Client& client);
  void WatchStall(Client& client);
  void End(Client& client, Fate::End end);
  void Compute(JobSpan jobs);
  void CheckBudget() const;

  const World world_;
  std::mt19937 random_;
  double now_ = 0;
  double frozen_seconds_ = 0;
  double freeze_seconds_ = 0;
  double disk_busy_until_ = 0;
  Ledger ledger_{Ledger::CapacityFor(world_.budget_bytes)};
  PreparationQueue queue_{ledger_};
  std::list<std::shared_ptr<Client>> clients_;
  std::multimap<double, std::function<void()>> events_;
  Dispatcher dispatcher_{*this, ledger_};
};

}  // namespace hearth
