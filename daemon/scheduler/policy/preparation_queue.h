// Delays requests until their user's share of the ledger has room for the results of preparing
// them: histories, tokens and grammars, which can be a thousand times the request's size.
//
// That cost can only be estimated beforehand, so only a few of a flow's requests are prepared at
// once. A flow that holds next to nothing may always prepare one. Any thread may use the queue.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "daemon/base/call.h"
#include "daemon/base/ledger.h"

namespace hearth {

class PreparationQueue {
 public:
  class Ticket;
  using TicketPtr = std::shared_ptr<Ticket>;
  // May run on any thread, so it should only post the work. If it fails, the call is refused.
  using Task = std::function<Status(const TicketPtr&)>;

  explicit PreparationQueue(Ledger& ledger) : ledger_(ledger) {}

  // Requests with `uses_database` wait in a separate line, because they may have to wait for a
  // sync. `working_bytes` estimates the peak memory of preparing the request.
  void Push(std::shared_ptr<const Call> call, bool uses_database, uint64_t working_bytes,
            Task task);

  // Ends the calls that were cancelled while they waited.
  void Sweep();

  // Returns how many requests are waiting, for one user or for all.
  int CountWaiting(std::optional<uid_t> uid) const;

  // Drops the waiting requests, and any that are pushed later.
  void Stop();

 private:
  struct Waiter {
    std::shared_ptr<const Call> call;
    Task task;
    TicketPtr ticket;
  };
  struct Line {
    int tickets = 0;
    int preparing = 0;
    uint64_t prepared_bytes = 0;
    std::list<Waiter> waiters;
  };
  using Key = std::pair<Flow, bool>;

  bool MayStart(uid_t uid, const Line& line) const;
  bool NeedsRoom(const Ticket& ticket) const;
  void StartWhatMay();

  Ledger& ledger_;
  mutable std::mutex mutex_;
  std::map<Key, Line> lines_;
  bool stopped_ = false;
};

// Holds a request's place in the queue and its ledger charge, from preparation until its job ends.
class PreparationQueue::Ticket {
 public:
  Ticket(PreparationQueue& queue, Key key, uint64_t working_bytes);
  ~Ticket();

  // Whether preparing the request takes so much memory that the scheduler should evict first.
  bool is_large() const { return working_bytes_ > kLargeBytes; }

  uint64_t working_bytes() const { return working_bytes_; }
  // Whether the ledger has no room for the working bytes. If so, the task must get them from
  // Scheduler::AskForRoom, and pass the resulting handle to TakeRoom.
  bool needs_room() const { return needs_room_; }
  void TakeRoom(std::shared_ptr<void> room);

  // Sets the charge to the `bytes` that the prepared job holds, and lets the next request start.
  void Prepared(uint64_t bytes);

 private:
  friend class PreparationQueue;

  static constexpr uint64_t kLargeBytes = 2 << 20;

  PreparationQueue& queue_;
  const Key key_;
  const uint64_t working_bytes_;
  uint64_t prepared_bytes_ = 0;
  Ledger::Charge charge_;
  std::shared_ptr<void> room_;
  bool preparing_ = false;
  bool needs_room_ = false;
};

}  // namespace hearth
