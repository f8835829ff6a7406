// Holds requests back until their user's share of the ledger has room for what preparing them
// makes: histories, tokens and grammars, which can be a thousand times the request's size.
//
// That cost is only estimated beforehand. So few of a flow's requests are prepared at once, and a
// flow that has none may always prepare one. Any thread may use the queue.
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
  // It runs on any thread, so it should only post the work. If it fails, that ends the call.
  using Task = std::function<Status(const TicketPtr&)>;

  explicit PreparationQueue(Ledger& ledger) : ledger_(ledger) {}

  // Requests that `use_database` have a line of their own, since they may wait for a sync.
  // `working_bytes` is about the most that preparing it takes.
  void Push(std::shared_ptr<const Call> call, bool uses_database, uint64_t working_bytes,
            Task task);

  // Ends the calls that were cancelled while they waited.
  void Sweep();

  // How many wait, of one user's or of anyone's.
  int CountWaiting(std::optional<uid_t> uid) const;

  // Drops what waits, now and later.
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

// A request's place, and its bytes, from its preparation to the end of its job.
class PreparationQueue::Ticket {
 public:
  Ticket(PreparationQueue& queue, Key key, uint64_t working_bytes);
  ~Ticket();

  // Whether preparing it takes enough that memory should be cleared first.
  bool is_large() const { return working_bytes_ > kLargeBytes; }

  uint64_t working_bytes() const { return working_bytes_; }
  // The ledger could not hold those bytes. The task must get them from the scheduler, and hand over
  // what stands for them.
  bool needs_room() const { return needs_room_; }
  void TakeRoom(std::shared_ptr<void> room);

  // Says what the job takes, and lets the next request be prepared.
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
